# [Your own table](data.md).
name: table
