# [Your own images](data.md).
name: images
