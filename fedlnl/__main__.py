import sys

from fedlnl.cli.main import main

if __name__ == "__main__":
    if not sys.flags.safe_path:
        del sys.path[0]  # the current folder, where a user's client.py would hide ours
    main()
