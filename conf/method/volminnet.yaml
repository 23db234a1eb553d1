# The matrix of least volume that explains the labels (Li et al., ICML 2021).
name: volminnet
