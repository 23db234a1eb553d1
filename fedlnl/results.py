"""The end of a run: summary.json, which nothing else writes, and the report."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from common.files import write_json
from fedlnl.datasets.scenario import Truth
from fedlnl.datasets.scoring import with_true_scores
from fedlnl.reports.report.page import write_report
from server.results import Metrics


@dataclass(frozen=True)
class Run:
    """A finished run."""

    folder: Path
    summary: dict[str, Any]
    """The content of summary.json."""

    @property
    def accuracy(self) -> float | None:
        """None only if there is no test set and no site sent its scores."""
        accuracy: float | None = self.summary["accuracy"]
        return accuracy

    def __fspath__(self) -> str:
        return str(self.folder)

    def __repr__(self) -> str:
        return f"Run(folder={str(self.folder)!r}, accuracy={self.accuracy})"


def write_results(out: Path, summary: Metrics, truth: Truth | None = None) -> Run:
    """Take the server's summary, and add what only a scenario's truth can tell."""
    write_json(out / "summary.json", with_true_scores(summary, out, truth) if truth else summary)
    write_report(out)
    return Run(out, json.loads((out / "summary.json").read_bytes()))
