name: simulation
workers: auto
address: null
gpus_per_site: auto
