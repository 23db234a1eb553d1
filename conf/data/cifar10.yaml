name: cifar10
path: null  # downloaded once if not given
validation_rows: auto
