"""The end of a run: summary.json, which nothing else writes, and the report."""

import json
from pathlib import Path

from common.files import write_json
from fedlnl.datasets.scenario import Truth
from fedlnl.datasets.scoring import with_true_scores
from fedlnl.reports.report.page import write_report
from fedlnl.run import Run
from server.results import Metrics


def write_results(out: Path, summary: Metrics, truth: Truth | None = None) -> Run:
    """Take the server's summary, and add what only a scenario's truth can tell."""
    (out / "report.html").unlink(missing_ok=True)  # a sweep would take that of a running run for the last file
    write_json(out / "summary.json", with_true_scores(summary, out, truth) if truth else summary)
    write_report(out)
    return Run(out, json.loads((out / "summary.json").read_bytes()))
