"""The maths of wrong labels, as plain functions of arrays."""
