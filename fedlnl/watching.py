"""All who hear of a run's rounds: the terminal, report.html and a tracker."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from rich.console import Console

from common.settings import Settings
from fedlnl.reports.progress import showing_progress
from fedlnl.reports.running import Pace, write_running_report
from fedlnl.tracking import tracking
from server.app import Observer
from server.results import Metrics


@contextmanager
def watching(console: Console, settings: Settings, out: Path, sites: int, progress: bool) -> Iterator[Observer]:
    """Write the run's results within the block, so that a tracker gets them."""
    pace = Pace()
    with showing_progress(console, settings, out, sites, progress) as show, tracking(settings, out) as track:

        def on_round(metrics: Metrics) -> None:
            show(metrics)
            track(metrics)
            if metrics["round"] < settings.federation.rounds and pace.is_due():
                with suppress(OSError):  # the next checkpoint will name a full disk
                    write_running_report(out)
                pace.done()

        yield Observer(on_round)
