name: volminnet
volume_weight: 0.0001
form: sigmoid  # as in its authors' code; FedLNL's paper describes softmax
matrix_optimizer: sgd  # its authors take adam at 100 classes
matrix_lr: 0.01
