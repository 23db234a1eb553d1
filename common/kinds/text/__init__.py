"""Texts: a row is a table's row of numbers, followed by one or more texts."""
