name: fedlnl_g
diversity_weight: 0.01
form: softmax
matrix_optimizer: sgd
matrix_lr: 0.01
