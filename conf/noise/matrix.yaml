name: matrix
path: null
