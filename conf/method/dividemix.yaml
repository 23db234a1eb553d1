name: dividemix
warm_up: 0.1
confidence_penalty: false
unlabelled_weight: 25.0
ramp: 0.2
mixup: 4.0
