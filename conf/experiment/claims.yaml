# @package _global_
# The paper's claims about site size, many classes and the regulariser. Run it in the folder with the .npz files.
defaults:
  - override /data: arrays
  - override /noise: pair

federation: {evaluate_every: 1000}
by_method:
  fedlnl: {method: {prior_diagonal: 10.0, diversity_weight: 0.03}}
  fedlnl_g: {method: {matrix_lr: 0.1, diversity_weight: 0.03}}
  volminnet: {method: {matrix_lr: 0.1, volume_weight: 0.01}}
sweep:
  seed: [0, 1, 2]
  data.path: [fashion.npz]
  data.rows: [12000]
  federation.sites_per_round: [2]
  partition.sites: [40]
  federation.rounds: [80]
  # Each pair of cases takes the same number of steps.
  cases:
    3000 rows a site: method=s_adaptation,volminnet,fedlnl partition.sites=4 federation.rounds=8
    300 rows a site: method=s_adaptation,volminnet,fedlnl
    300 rows a site without the regulariser: method=fedlnl method.diversity_weight=0
    100 classes at 6000 rows a site: >-
      method=fedlnl_g,fedlnl method.prior_diagonal=200 data.path=features100.npz data.rows=30000
      partition.sites=5 federation.rounds=8
    100 classes at 600 rows a site: >-
      method=fedlnl_g,fedlnl method.prior_diagonal=200 data.path=features100.npz data.rows=30000 partition.sites=50
    100 classes at 600 rows a site without the regulariser: >-
      method=fedlnl method.diversity_weight=0 method.prior_diagonal=200 data.path=features100.npz data.rows=30000
      partition.sites=50
