name: resnet18
pretrained: false  # if true, timm's resnet18.a1_in1k
path: null
frozen: false
