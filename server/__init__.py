"""The coordinating side: the round loop, checkpoints, evaluation and one strategy per method."""
