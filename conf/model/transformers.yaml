name: transformers
backbone: facebook/dinov2-small
pretrained: true
path: null
frozen: false
head: linear
input_size: auto
