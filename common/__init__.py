"""What the server and the sites both need."""
