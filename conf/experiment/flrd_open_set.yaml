# @package _global_
# FLRD with irrelevant rows: eights and nines among the other digits.
defaults:
  - override /method: flrd
  - override /noise: open_set

partition: {sites: 2}
federation: {rounds: 40, evaluate_every: 5}
sweep:
  method: [fedavg, flrd]
  seed: [0, 1, 2]
