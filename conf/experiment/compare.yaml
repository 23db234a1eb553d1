# @package _global_
# All methods with three seeds, on the data and noise that you name.

# What compare_tuning chose by validation accuracy. The other methods did best with their defaults.
by_method:
  fedcorr: {method: {proximal_weight: 0.5, confidence: 0.3}}
  fedlnl: {method: {prior_diagonal: 10.0, diversity_weight: 0.03}}
  fedlsr: {train: {lr: 0.05}}
  fedprox: {method: {mu: 1.0}}
  rofl: {method: {warm_up: 0.4, forget_ramp: 0.3}}
  volminnet: {method: {matrix_lr: 0.1, volume_weight: 0.01}}
sweep:
  method: [fedavg, fedprox, s_adaptation, volminnet, dividemix, rofl, fedlsr, fedcorr, flrd, fedlnl_g, fedlnl,
           fedlnl_plus, known_transition]
  seed: [0, 1, 2]
