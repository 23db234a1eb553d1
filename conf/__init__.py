"""Hydra groups: one file for each choice, and the experiments."""
