# One layer over [a table's features, ramps and hinges](fedlnl-linear.md#modelsplines).
name: splines
