# @package _global_
# The paper's Table 1: CIFAR-10 at few large sites and at many small ones.
defaults:
  - override /method: fedlnl
  - override /data: cifar10
  - override /model: resnet18
  - override /noise: pair

partition: {sites: 100}
sweep:
  method: [fedlsr, fedcorr, rofl, volminnet, known_transition]
  seed: [0, 1, 2, 3, 4]
  cases:
    5000 rows a site: partition.sites=10
    500 rows a site: partition.sites=100
