# @package _global_
# The paper's Figure 1: FedLNL against FedLNL-G. It does not give the noise, so this takes flip 0.4.
defaults:
  - override /method: fedlnl
  - override /data: cifar10
  - override /model: resnet18
  - override /noise: pair

partition: {sites: 100}
sweep:
  method: [fedlnl_g, fedlnl]
  seed: [0, 1, 2, 3, 4]
  cases:
    CIFAR-10 at large sites: partition.sites=10
    CIFAR-10 at small sites: partition.sites=100
    CIFAR-100 at large sites: data=cifar100 model=resnet34 partition.sites=5
    CIFAR-100 at small sites: data=cifar100 model=resnet34 partition.sites=50
