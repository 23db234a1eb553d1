# @package _global_
# figure1 for two cores: sites as large but fewer, `cnn`, 30 rounds and one seed.
defaults:
  - figure1
  - override /model: cnn

data: {rows: 10000}
partition: {sites: 20}
federation: {rounds: 30, sites_per_round: 2, evaluate_every: 10}
sweep:
  seed: [0]
  cases:
    CIFAR-10 at large sites: partition.sites=2 federation.rounds=6
    CIFAR-10 at small sites: partition.sites=20
    CIFAR-100 at large sites: data=cifar100 partition.sites=1 federation.rounds=6
    CIFAR-100 at small sites: data=cifar100 partition.sites=10
