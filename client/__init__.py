"""A site: its data and state, the local training loop and one trainer per method."""
