# None of these needs tuning. They are keys so that each part can be switched off: see docs/fedlnl-plus.md.
name: fedlnl_plus
warm_up_steps: 200
freeze_after: 3.0
extrapolation: 1.5
stride: 3.0
revival: true
averaging: 0.08
diversity_weight: 0.03
smoothing: 3.0
mixup: 0.7
site_matrices: true
