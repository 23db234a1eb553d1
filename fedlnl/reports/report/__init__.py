"""report.html: a run's results on one offline page, made from the run folder alone. It says nothing of single rows."""

from fedlnl.reports.report.page import write_report

__all__ = ["write_report"]
