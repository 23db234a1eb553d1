name: flrd
reward: loss
selector_lr: 0.001
slope_lr: 1.0
exploration: 2.0
