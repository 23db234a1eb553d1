name: fedlnl
diversity_weight: 0.01  # λ, as published
diversity_scale: batch
# The paper gives none of the rest: see docs/method.md.
decay: 0.998
count_weight: 0.002
prior_diagonal: 50.0
prior_floor: 0.001
