name: attribute
rate: 0.05
