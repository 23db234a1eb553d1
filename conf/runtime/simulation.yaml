name: simulation
workers: auto
