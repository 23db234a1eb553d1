# @package _global_
# The paper's Table 6: Clothing1M. It needs data.path.
defaults:
  - override /method: fedlnl
  - override /data: clothing1m
  - override /model: resnet50

model: {pretrained: true}
partition: {sites: 500}
federation: {evaluate_every: 10}
by_method:
  fedcorr: {method: {passes: 2, first_stage: 0.34, relabel_share: 0.8, confidence: 0.9}}
  rofl: {method: {forget_rate: 0.4}}
sweep:
  method: [fedavg, s_adaptation, volminnet, dividemix, rofl, fedlsr, fedcorr, fedlnl]
  seed: [0, 1, 2, 3, 4]
  cases:
    IID: partition=iid
    non-IID: partition=fedcorr
