# The stored labels.
name: none
