# @package _global_
# How many clean rows FLRD's server needs. The sites have the same number of rows throughout.
defaults:
  - override /method: flrd
  - override /noise: pair

data: {rows: 700}
partition: {sites: 2}
federation: {rounds: 40, evaluate_every: 5}
sweep:
  seed: [0, 1, 2]
  cases:
    - method=flrd data.validation_rows=20,100,600
    - method=fedavg data.validation_rows=100
