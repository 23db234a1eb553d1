# @package _global_
# figure2 for two cores: sites as large but fewer, `cnn`, 30 rounds and one seed.
defaults:
  - figure2
  - override /model: cnn

data: {rows: 10000}
partition: {sites: 20}
federation: {rounds: 30, sites_per_round: 2, evaluate_every: 10}
sweep:
  seed: [0]
  cases:
    5000 rows a site: partition.sites=2 federation.rounds=6
    500 rows a site: partition.sites=20
