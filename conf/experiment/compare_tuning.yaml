# @package _global_
# Three settings of each method, at the scale of compare_fashion, on a seed of their own.
defaults:
  - override /data: fashion_mnist

seed: 100
data: {rows: 6000, validation_rows: 2000}
partition: {sites: 20}
federation: {rounds: 50, sites_per_round: 4, evaluate_every: 50}
sweep:
  noise: [pair, symmetric]
  noise.rate: [0.45]
  cases:
    - method=fedavg train.lr=0.003,0.01,0.03
    - method=fedprox method.mu=0.01,0.1,1
    - method=fedlnl method.prior_diagonal=50,10
    - method=fedlnl method.prior_diagonal=10 method.diversity_weight=0.03
    - method=fedlnl_g,volminnet,s_adaptation method.matrix_lr=0.01,0.1
    - method=fedlnl_g method.matrix_lr=0.1 method.diversity_weight=0.03
    - method=volminnet method.matrix_lr=0.1 method.volume_weight=0.01
    - method=s_adaptation method.warm_up=0.3
    - method=dividemix method.warm_up=0.1
    - method=dividemix method.warm_up=0.3 method.confidence_penalty=true method.unlabelled_weight=0,25
    - method=rofl method.warm_up=0.1
    - method=rofl method.warm_up=0.4 method.forget_ramp=0.3 method.entropy_weight=0.8,0.2
    - method=fedlsr train.lr=0.01,0.05
    - method=fedlsr method.double_softmax=false
    - method=fedcorr method.proximal_weight=5
    - method=fedcorr method.proximal_weight=0.5 method.confidence=0.5,0.3
    - method=flrd method.slope_lr=1,2
    - method=flrd method.slope_lr=2 method.exploration=4
