# Trains on small losses, and checks labels by centroids (Yang et al., 2022).
name: rofl
