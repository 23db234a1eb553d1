name: asymmetric
rate: 0.4
