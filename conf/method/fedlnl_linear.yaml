# [A linear model from sums](fedlnl-linear.md), in 15 rounds.
name: fedlnl_linear
