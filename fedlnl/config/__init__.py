"""From command-line words and config files to checked settings."""
