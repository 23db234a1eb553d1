"""Rows, their encoding, and the parts of reading users' files that all kinds of data share."""
