"""Arrays of features: a row is a vector of numbers."""
