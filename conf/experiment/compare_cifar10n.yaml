# @package _global_
# All methods on CIFAR-10N's `worse` labels, from image features: data.path=features10.npz
defaults:
  - compare
  - override /data: arrays

data: {given: worse}
partition: {sites: 100}
federation: {rounds: 120, sites_per_round: 4, evaluate_every: 10}
by_method:
  rofl: {method: {forget_rate: 0.4}}
