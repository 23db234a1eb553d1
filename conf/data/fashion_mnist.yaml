name: fashion_mnist
path: null  # downloaded once if not given
rows: null
validation_rows: auto
