name: digits
validation_rows: auto
