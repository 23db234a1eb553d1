name: fedlnl_linear
