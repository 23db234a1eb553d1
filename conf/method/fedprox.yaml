name: fedprox
mu: 0.01
