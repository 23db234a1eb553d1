"""A site's own report: the model's scores there, and its gain over training alone."""
