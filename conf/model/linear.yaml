# One layer.
name: linear
