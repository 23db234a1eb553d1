name: arrays
path: null
classes: null
given: null
validation_rows: auto
