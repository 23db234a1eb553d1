# The default: 256 hidden units.
name: mlp
