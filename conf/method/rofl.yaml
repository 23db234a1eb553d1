name: rofl
forget_rate: auto
forget_ramp: 0.01
warm_up: 0.1
entropy_weight: 0.8
