# Labels stay. A share of each column's values is redrawn, or that share of the images gets Gaussian noise.
name: attribute
