name: s_adaptation
warm_up: 0.1
matrix_optimizer: sgd
matrix_lr: 0.01
