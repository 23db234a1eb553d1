# @package _global_
# FLRD under attribute noise. For UCI Balance Scale and Image Segmentation: data.path=FILE.csv data.label=class
defaults:
  - override /method: flrd
  - override /data: table
  - override /noise: attribute

data: {holdout: 0.25, validation_rows: 100}
partition: {sites: 2}
federation: {rounds: 60, evaluate_every: 5}
sweep:
  method: [fedavg, flrd]
  seed: [0, 1, 2]
