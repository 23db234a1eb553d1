# Drafted by `fedlnl init`. Paths start from this file. To apply a review, add under `data`:
#   corrections:
#     north: corrections-north.csv
data:
  name: images
  sites:
    north: pictures/north
    south: pictures/south
  test: pictures/test
  classes: [blue, red]
  image_size: 8
model:
  name: transformers
  backbone: facebook/dinov2-small
  frozen: true
  path: backbone
federation:
  rounds: 300
train:
  epochs: 3
  schedule: cosine
  lr: 0.001
  weight_decay: 0.03
