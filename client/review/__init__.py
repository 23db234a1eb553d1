"""A site's labels: the test for wrong ones, their ranked list, and the page on which staff review them."""
