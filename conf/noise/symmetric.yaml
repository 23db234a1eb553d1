name: symmetric
rate: 0.4
