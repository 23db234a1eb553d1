name: pair
rate: 0.4
