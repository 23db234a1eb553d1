# @package _global_
# All methods on a tenth of Fashion-MNIST, which FedAvg sees often enough to learn the wrong labels.
defaults:
  - compare
  - override /data: fashion_mnist

data: {rows: 6000}
partition: {sites: 20}
federation: {rounds: 50, sites_per_round: 4, evaluate_every: 10}
sweep:
  cases:
    none: noise=none
    pair 0.45: noise=pair noise.rate=0.45
    symmetric 0.5: noise=symmetric noise.rate=0.5
    per site: noise=per_site
    5 classes: noise=pair partition=classes
