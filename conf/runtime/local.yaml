name: local
workers: auto
