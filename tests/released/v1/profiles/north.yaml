# This file is all that the coordinator needs to know about your data. Read it before you send it.
# It leaves out values that fewer than 5 rows have. You may delete more, or a column.
fedlnl_profile: 1
site: north
kind: table
rows: 150
label_column: status
id_column: record
labels:
  low: 48
  mid: 52
  top: 50
columns:
  weight:
    kind: number
  age:
    kind: number
  colour:
    kind: category
    values:
      grey: 45
      pale: 37
      red: 46
