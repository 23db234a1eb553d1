# @package _global_
# What plain `fedlnl train` runs. A site holds only about 125 digits and takes few steps, so batches are smaller than
# the published 64, and FedLNL's first belief in the labels is weaker.
defaults:
  - override /data: digits
  - override /noise: pair

by_method:
  fedlnl: {method: {prior_diagonal: 10.0}}
federation:
  rounds: 40
train:
  batch_size: 32
