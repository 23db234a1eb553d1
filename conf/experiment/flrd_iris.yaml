# @package _global_
# FLRD under label noise on Iris, at two sites.
defaults:
  - override /method: flrd
  - override /data: iris
  - override /noise: symmetric

data: {validation_rows: 24}
noise: {rate: 0.2}
partition: {sites: 2}
federation: {rounds: 100, evaluate_every: 5}
sweep:
  method: [fedavg, flrd]
  seed: [0, 1, 2]
  cases:
    clean: noise=none method=fedavg
    symmetric 0.2: noise.rate=0.2
    symmetric 0.4: noise.rate=0.4
