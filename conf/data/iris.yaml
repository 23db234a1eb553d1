name: iris
rows: null
validation_rows: auto
