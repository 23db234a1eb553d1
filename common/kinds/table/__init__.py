"""Tables: a row is a number or a category for each column."""
