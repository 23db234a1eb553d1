"""Images: a row is (H, W, C) pixels."""
