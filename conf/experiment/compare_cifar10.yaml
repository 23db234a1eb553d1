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
# What compare_tuning_cnn chose, where that differs from compare.
by_method:
  fedcorr: {method: {confidence: 0.5}}
  fedlsr: {train: {lr: 0.01}}
  rofl: {method: {warm_up: 0.8, forget_ramp: 1.0, entropy_weight: 0.2}}
sweep:
  seed: [0]
