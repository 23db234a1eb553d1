# [The default](fedlnl-plus.md). Its keys need no tuning, and are there to switch its parts off.
name: fedlnl_plus
