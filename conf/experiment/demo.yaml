# @package _global_
# What plain `fedlnl train` runs. A site holds about 125 digits, so batches are smaller than the published 64.
defaults:
  - override /data: digits
  - override /noise: pair

federation:
  rounds: 40
train:
  batch_size: 16
