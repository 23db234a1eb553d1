# The default: 1,797 small images that ship with scikit-learn.
name: digits
