"""The processes of a run: how many, starting them, and leaving none behind."""
