# By a matrix file.
name: matrix
