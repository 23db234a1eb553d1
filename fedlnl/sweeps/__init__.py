"""Many runs in one folder: planning and running them, and comparing their results."""
