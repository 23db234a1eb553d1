name: resnet34
pretrained: false  # if true, timm's resnet34.a1_in1k
path: null
frozen: false
