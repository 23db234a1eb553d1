name: resnet50
pretrained: false  # if true, timm's resnet50.a1_in1k
path: null
frozen: false
