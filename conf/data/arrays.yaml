name: arrays
path: null
classes: null
given: null
group: null
rows: null
validation_rows: auto
