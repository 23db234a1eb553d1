"""What the run's report and a site's report share: the style, the filters, and the drawings of the scores."""

from common.pages.page import page_template, write_page

__all__ = ["page_template", "write_page"]
