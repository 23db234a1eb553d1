# FedLNL with a matrix that is learned by gradients.
name: fedlnl_g
