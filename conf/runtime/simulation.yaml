# Flower's simulation engine, on Ray.
name: simulation
