# @package _global_
# The paper's Table 3: CIFAR-100.
defaults:
  - override /method: fedlnl
  - override /data: cifar100
  - override /model: resnet34
  - override /noise: pair

partition: {sites: 50}
by_method:
  volminnet: {method: {matrix_optimizer: adam}}
  dividemix: {method: {warm_up: 0.2}}
sweep:
  method: [fedavg, s_adaptation, volminnet, dividemix, rofl, fedlsr, fedcorr, fedlnl]
  seed: [0, 1, 2, 3, 4]
  cases:
    clean: noise=none method=fedavg
    flip 0.2: noise.rate=0.2
    flip 0.4: noise.rate=0.4
    flip 0.45: noise.rate=0.45
