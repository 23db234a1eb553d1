format_version: 1
data:
  name: table
  classes:
  - low
  - mid
  - top
  label: status
  id: record
  group: null
  columns:
    age: number
    colour:
    - grey
    - pale
    - red
    weight: number
  decimal: auto
  holdout: 0.1
  sites:
    south: null
