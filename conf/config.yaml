defaults:
  - _self_
  - method: fedlnl_plus
  - data: digits
  - model: mlp
  - noise: none
  - partition: iid
  - runtime: local
  - experiment: null

seed: 0
device: auto
precision: auto
threads: auto

federation:
  rounds: 300
  sites_per_round: 10
  evaluate_every: 1
  min_replies: auto
  join_timeout: 120.0
  round_timeout: null
  finish_timeout: null
  max_site_share: 1.0
  server_optimizer: auto
  train_alone: auto

# The published optimiser. The paper's 3 "local iterations" are read as epochs, and it gives no weight decay.
train:
  epochs: 3
  batch_size: 64
  optimizer: sgd
  lr: 0.01
  schedule: constant
  momentum: 0.9
  weight_decay: 0.0
  augment: auto
  init_from: null
