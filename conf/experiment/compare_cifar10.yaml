# @package _global_
# All methods on a fifth of CIFAR-10, with one seed.
defaults:
  - compare
  - override /data: cifar10
  - override /model: cnn
  - override /noise: pair

data: {rows: 10000}
partition: {sites: 20}
federation: {rounds: 40, sites_per_round: 2, evaluate_every: 10}
sweep:
  seed: [0]
