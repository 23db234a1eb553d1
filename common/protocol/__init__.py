"""The messages between the server and the sites, and the statistics that a step declares."""
