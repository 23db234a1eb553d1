"""The maths of secure sums and of differential privacy. Each has its page in docs/."""

FEWEST_ROWS = 5
"""A statistic of fewer rows comes close to the rows themselves."""
