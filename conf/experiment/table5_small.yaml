# @package _global_
# table5 for two cores: sites as large but fewer, `cnn`, 30 rounds and one seed.
defaults:
  - table5
  - override /model: cnn

data: {rows: 10000}
partition: {sites: 20}
federation: {rounds: 30, sites_per_round: 2, evaluate_every: 10}
sweep:
  seed: [0]
