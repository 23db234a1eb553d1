name: timm
backbone: resnet18.a1_in1k
pretrained: true
path: null
frozen: false
head: linear
input_size: auto
