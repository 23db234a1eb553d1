name: fedcorr
passes: 5
first_stage: 0.2
clean_limit: 0.1
mixup: 1.0
proximal_weight: 5.0  # β
neighbours: 20
relabel_share: 0.5  # π
confidence: 0.5  # θ
