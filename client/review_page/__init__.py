"""An offline page on which site staff review suspect labels and save a corrections file. It stays at the site."""

from client.review_page.page import write_review_page
from client.review_page.suspect import Suspect

__all__ = ["Suspect", "write_review_page"]
