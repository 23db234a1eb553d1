"""Real deployments: bundles, the server with its public port, and a site that dials out."""
