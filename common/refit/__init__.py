"""What reviewed rows teach a finished model. docs/refit.md has the reasons."""
