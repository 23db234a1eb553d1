# An `.npz` with `x_train`, `y_train`, `x_test`, `y_test` and optionally `classes`: uint8 images (N, H, W) or (N, H, W, C), or features (N, F).
name: arrays
