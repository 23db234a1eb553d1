# @package _global_
# The paper's Table 5: CIFAR-10, flip 0.4, at sites that lack classes.
defaults:
  - override /method: fedlnl
  - override /data: cifar10
  - override /model: resnet18
  - override /noise: pair
  - override /partition: classes

partition: {sites: 100}
sweep:
  method: [fedavg, s_adaptation, volminnet, dividemix, rofl, fedlsr, fedcorr, fedlnl]
  seed: [0, 1, 2, 3, 4]
  cases:
    clean: partition.classes=8,6,5 noise=none method=fedavg
    8 classes: partition.classes=8
    6 classes: partition.classes=6
    5 classes: partition.classes=5
