"""The `fedlnl` command. Each subcommand imports what it needs only when it runs, to keep --help quick."""
