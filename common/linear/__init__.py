"""Logistic regression from sums over rows, for several candidate models at once. docs/fedlnl-linear.md has the method.

There are C candidates, D features (the last is the constant 1) and K classes. Each candidate is fitted F = 6 times:
without each of five folds, and on all rows. Everything is float64, so that the order of a sum hardly matters.
"""
