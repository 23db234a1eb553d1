# @package _global_
# All methods on CIFAR-100N, from image features: data.path=features100.npz
defaults:
  - compare
  - override /data: arrays

data: {given: noisy_fine}
federation: {rounds: 40, evaluate_every: 10}
by_method:
  fedlnl: {method: {prior_diagonal: 200.0}}
  fedlnl_g: {method: {matrix_lr: 0.1, diversity_weight: 0.03}}
  rofl: {method: {forget_rate: 0.4}}
sweep:
  cases:
    50 sites: partition.sites=50 federation.sites_per_round=5
    a site an annotator: data.group=worker partition=group federation.sites_per_round=25
