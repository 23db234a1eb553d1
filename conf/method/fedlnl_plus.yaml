# [The default for networks](fedlnl-plus.md). It learns the label errors from the rows that the model is surest of.
name: fedlnl_plus
