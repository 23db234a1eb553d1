"""A site's own report: a page, its figures as JSON, and a few lines for the terminal. All stay at the site."""

from client.site_report.report import FINDINGS, closing_lines, write_site_report

__all__ = ["FINDINGS", "closing_lines", "write_site_report"]
