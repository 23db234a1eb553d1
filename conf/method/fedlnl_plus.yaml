# None of these needs tuning. They are keys so that each part can be switched off: see docs/fedlnl-plus.md.
name: fedlnl_plus
warm_up_steps: 200
diversity_weight: 0.03
smoothing: 3.0
mixup: 0.7
