"""What all the offline pages share: the frame, the policy, the style sheet and the charts."""

from common.pages.page import render, write_page

__all__ = ["render", "write_page"]
