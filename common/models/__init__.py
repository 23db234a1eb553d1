"""Architectures, pretrained encoders and the saved model."""
