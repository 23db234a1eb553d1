# Class i becomes i + 1. The rate must be below 0.5.
name: pair
