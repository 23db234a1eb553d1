# @package _global_
# Three settings, at the scale of compare_cifar10, of each method that its constants for `mlp` leave below fedavg.
defaults:
  - override /data: cifar10
  - override /model: cnn
  - override /noise: pair

seed: 100
data: {rows: 10000, validation_rows: 2000}
partition: {sites: 20}
federation: {rounds: 40, sites_per_round: 2, evaluate_every: 40}
sweep:
  cases:
    - method=fedprox method.mu=0.01,0.1,1
    - method=rofl method.warm_up=0.4 method.forget_ramp=0.3
    - method=rofl method.warm_up=0.8 method.forget_ramp=1 method.entropy_weight=0.2,0
    - method=fedlsr train.lr=0.01
    - method=fedlsr method.double_softmax=false train.lr=0.003,0.01
    - method=fedcorr method.proximal_weight=0.5 method.confidence=0.3,0.5
    - method=fedcorr method.proximal_weight=0 method.confidence=0.8
    - method=flrd method.slope_lr=1,0.1
    - method=flrd method.slope_lr=0.1 method.exploration=0.5
