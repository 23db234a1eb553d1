name: cifar100
path: null  # downloaded once if not given
validation_rows: auto
