"""report.html while a run is going. It reloads itself, until the finished report takes its place."""

import time
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path

from common.pages import render, write_page
from common.pages.charts import Series
from fedlnl.reports.report.page import curves_of
from fedlnl.reports.run_files import Record, read_config, read_history, read_summary

_SECONDS_BETWEEN_PAGES, _MOST_OF_THE_TIME = 3.0, 0.02
_ROUNDS_LISTED = 10


class Pace:
    """Lets a page be written at once, and then so seldom that it costs next to nothing."""

    def __init__(self) -> None:
        self._next, self._begun = 0.0, 0.0

    def is_due(self) -> bool:
        self._begun = time.monotonic()
        return self._begun >= self._next

    def done(self) -> None:
        self._next = self._begun + max(_SECONDS_BETWEEN_PAGES, (time.monotonic() - self._begun) / _MOST_OF_THE_TIME)


def is_running(folder: Path) -> bool:
    """Whether a run has begun or has been extended, and has not ended since."""
    if not (folder / "metrics.jsonl").exists() or not (folder / "config.yaml").exists():
        return False
    return not (folder / "summary.json").exists() or len(read_history(folder, True)) > read_summary(folder)["rounds"]


def write_running_report(folder: Path) -> Path:
    config = read_config(folder)
    history = read_history(folder, whole_lines=True) if (folder / "metrics.jsonl").exists() else []
    subject, rounds = config["method"]["name"], config["federation"]["rounds"]
    write_running_page(folder / "report.html", "Training report", subject, rounds, history, curves_of(history))
    return folder / "report.html"


def write_running_page(
    path: Path,
    title: str,
    subject: str,
    rounds: int,
    history: Sequence[Record],
    curves: Sequence[Series] = (),
    notes: Sequence[str] = (),
    private: bool = False,
) -> None:
    last = list(history[-_ROUNDS_LISTED:])[::-1]
    values = {"title": title, "subject": subject, "rounds": rounds, "last": last, "curves": curves, "notes": notes}
    page = render(
        Path(__file__).with_name("running.html"), **values, now=f"{datetime.now().astimezone():%Y-%m-%d %H:%M:%S %Z}"
    )
    write_page(path, page, private)
