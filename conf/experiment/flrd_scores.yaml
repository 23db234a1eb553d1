# @package _global_
# FLRD's scores of right and wrong rows. For UCI Adult: data.path=adult.csv data.label=income
defaults:
  - override /method: flrd
  - override /data: table
  - override /noise: per_site

noise: {pattern: symmetric, rates: [0.1, 0.2, 0.3, 0.4, 0.5]}
federation: {rounds: 30, evaluate_every: 5}
train: {epochs: 1}
sweep:
  method: [fedavg, flrd]
  seed: [0, 1, 2]
