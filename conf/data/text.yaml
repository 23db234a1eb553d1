# [Your own texts](text.md), alone or beside other columns.
name: text
