# @package _global_
# The paper's Table 4: CIFAR-10 at IID sites. Under `train`, its headline cell.
defaults:
  - override /method: fedlnl
  - override /data: cifar10
  - override /model: resnet18
  - override /noise: pair

partition: {sites: 100}
sweep:
  method: [fedavg, s_adaptation, volminnet, dividemix, rofl, fedlsr, fedcorr, fedlnl]
  seed: [0, 1, 2, 3, 4]
  cases:
    clean: noise=none method=fedavg
    flip 0.2: noise=pair noise.rate=0.2
    flip 0.4: noise=pair noise.rate=0.4
    flip 0.45: noise=pair noise.rate=0.45
    sym 0.2: noise=symmetric noise.rate=0.2
    sym 0.4: noise=symmetric noise.rate=0.4
    sym 0.5: noise=symmetric noise.rate=0.5
    asym 0.4: noise=asymmetric noise.rate=0.4
