q: 0.7
server_lr: 1.5
