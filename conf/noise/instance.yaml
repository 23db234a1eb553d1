name: instance
rate: 0.4
