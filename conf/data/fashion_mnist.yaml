name: fashion_mnist
path: null  # downloaded once if not given
validation_rows: auto
