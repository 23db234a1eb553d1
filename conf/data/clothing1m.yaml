name: clothing1m
path: null
image_size: 224
rows: null
validation_rows: auto
