# [The published method](method.md) (Zhou and Wang, AAAI 2024).
name: fedlnl
