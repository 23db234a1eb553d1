"""How good a model is, with 95% intervals, as plain functions of arrays. docs/scores.md explains each score."""
