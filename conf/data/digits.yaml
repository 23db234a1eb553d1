name: digits
rows: null
validation_rows: auto
