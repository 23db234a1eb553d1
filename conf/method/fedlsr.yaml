name: fedlsr
distillation_weight: 0.4
ramp: 0.2
double_softmax: true
feature_noise: 0.3
