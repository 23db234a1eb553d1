# Drafted by `fedlnl init`. Paths start from this file. To apply a review, add under `data`:
#   corrections:
#     north: corrections-north.csv
data:
  name: table
  sites:
    north: null
    south: null
  test: null
  classes: [low, mid, top]
  label: status
  id: record
  columns:
    age: number
    colour: [grey, pale, red]
    weight: number
model:
  name: mlp
federation:
  rounds: 300
train:
  epochs: 3
  schedule: cosine
