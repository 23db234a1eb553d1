"""From a site's files and corrections to its rows."""
