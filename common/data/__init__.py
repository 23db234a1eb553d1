"""Readers for data sets and for the files that users save."""
