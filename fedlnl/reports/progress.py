"""Progress on standard error: a bar in a terminal or a notebook, and plain lines when piped."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

from common.errors import count
from common.settings import Settings
from common.work import progress_logger, time_left
from server.loop import OnRound
from server.results import Metrics

_SECONDS_BETWEEN_LINES = 5


class _Notices(logging.Handler):
    def __init__(self, console: Console, progress: bool) -> None:
        super().__init__()
        self._console, self._progress = console, progress

    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno >= logging.WARNING:
            self._console.print(f"Warning: {record.getMessage()}", style="yellow")
        elif self._progress and record.name == progress_logger.name:
            self._console.print(record.getMessage())


class _Display:
    def __init__(self, console: Console, rounds: int) -> None:
        self._console, self._rounds = console, rounds
        self._animated = console.is_terminal or console.is_jupyter
        columns = BarColumn(), TextColumn("{task.description}")
        self.bar = Progress(*columns, console=console, disable=not self._animated, redirect_stdout=False)
        self._task = self.bar.add_task("starting", total=None)
        self._first: int | None = None
        self._timed_from = -1, 0.0
        """The end of the first round that is played, which also starts the workers and so says nothing of the pace."""
        self._last_line, self._accuracy = 0.0, ""

    def show(self, metrics: Metrics) -> None:
        done, now = metrics["round"], time.monotonic()
        if self._first is None:
            self._first = done
            if done:
                self._console.print(f"Resuming after round {done}")
        text = f"round {done}/{self._rounds}"
        if metrics.get("accuracy") is not None:
            self._accuracy = f"  {_score(metrics)}"
        text += self._accuracy
        if done <= self._first + 1:
            self._timed_from = done, now
        if self._timed_from[0] < done < self._rounds:
            pace = (now - self._timed_from[1]) / (done - self._timed_from[0])
            text += f"  {time_left(pace * (self._rounds - done))}"
        self.bar.update(self._task, total=self._rounds, completed=done, description=text)
        due = now - self._last_line >= _SECONDS_BETWEEN_LINES or done == self._rounds
        if not self._animated and due and done > self._first:
            self._console.print(text)
            self._last_line = now


def _score(metrics: Metrics) -> str:
    # The rounds of an older checkpoint do not say how the classes are balanced.
    if metrics.get("imbalanced", abs(metrics["accuracy"] - metrics["balanced_accuracy"]) > 0.05):
        return f"balanced accuracy {metrics['balanced_accuracy']:.1%}"
    return f"accuracy {metrics['accuracy']:.1%}"


@contextmanager
def showing_notices(progress: bool) -> Iterator[Console]:
    """Show warnings, and with `progress` also how far a long preparation has come."""
    console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
    logger, notices = logging.getLogger("fedlnl"), _Notices(console, progress)
    progress_logger.setLevel(logging.INFO)
    logger.addHandler(notices)
    try:
        yield console
    finally:
        logger.removeHandler(notices)


@contextmanager
def showing_progress(console: Console, settings: Settings, out: Path, sites: int, enabled: bool) -> Iterator[OnRound]:
    if not enabled:
        yield lambda _: None
        return
    console.print(f"Training {settings.method.name} on {count(sites, 'site')}, into {out}")
    display = _Display(console, settings.federation.rounds)
    with nullcontext() if display.bar.disable else display.bar:
        yield display.show
