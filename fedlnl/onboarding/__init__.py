"""From the sites' own files to a shared config: profiles, the drafted config, and the check of a site."""
