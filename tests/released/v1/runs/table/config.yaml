format_version: 1
versions:
  fedlnl: 0.1.0
  flwr: 1.42.0
  torch: 2.14.1
  torchvision: 0.29.1
  numpy: 2.4.6
method:
  name: fedlnl_plus
  warm_up_steps: 200
  freeze_after: 3.0
  extrapolation: 1.5
  stride: 3.0
  revival: true
  averaging: 0.08
  diversity_weight: 0.03
  smoothing: 3.0
  mixup: 0.7
  site_matrices: true
data:
  name: table
  path: null
  classes:
  - low
  - mid
  - top
  given: null
  rows: null
  sites:
    north: ../../tables/north.csv
    south: ../../tables/south.csv
  test: ../../tables/test.csv
  validation: null
  corrections: {}
  holdout: 0.1
  label: status
  id: record
  group: null
  columns:
    age: number
    colour:
    - grey
    - pale
    - red
    weight: number
  decimal: auto
  label_names: {}
  column_names: {}
  validation_rows: auto
model:
  name: mlp
noise:
  name: none
partition:
  name: iid
  sites: 10
federation:
  rounds: 12
  sites_per_round: 10
  evaluate_every: 1
  min_replies: auto
  join_timeout: 120.0
  round_timeout: null
  finish_timeout: null
  max_site_share: 1.0
train:
  epochs: 3
  batch_size: 16
  optimizer: sgd
  lr: 0.01
  schedule: cosine
  momentum: 0.9
  weight_decay: 0.0
  augment: auto
  init_from: null
runtime:
  name: local
  workers: 0
seed: 0
device: cpu
precision: fp32
threads: 1
