"""Where the server and the sites run. Every runtime carries the same two Flower apps and the same messages."""
