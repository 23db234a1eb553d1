"""One training run, from checked settings to a finished run folder."""

import importlib.util
import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from common import memory
from common.errors import FedLNLError, InputError
from common.files import read_json, write_json
from common.settings import Settings
from fedlnl import run_folder
from fedlnl.onboarding.draft import complete_settings
from fedlnl.preparation import prepare
from fedlnl.reports.progress import showing_notices, showing_progress
from fedlnl.reports.report import write_report
from fedlnl.runtimes.local import run_local
from fedlnl.runtimes.processes import run_processes
from fedlnl.runtimes.resources import plan_resources
from fedlnl.runtimes.simulation import run_simulation
from fedlnl.runtimes.stage import Stage, stage_folder, write_stage
from fedlnl.scenarios.scenario import Truth
from fedlnl.scenarios.scoring import score_run
from server.loop import OnRound

Runtime = Callable[[Stage, OnRound], None]

RUNTIMES: dict[str, Runtime] = {"local": run_local, "simulation": run_simulation, "processes": run_processes}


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


def run_training(settings: Settings, out: Path | None, progress: bool, runtime: Runtime | None = None) -> Run:
    """Train, or resume. Everything that can be checked is, before the run folder is touched."""
    if settings.runtime.name == "simulation" and not importlib.util.find_spec("ray"):
        raise InputError('runtime=simulation needs Ray. In the project\'s folder, run: pip install ".[simulation]"')
    with showing_notices(progress) as console, _explaining_lack_of_memory():
        settings = complete_settings(settings)
        out = out or run_folder.default_folder(settings)
        run_folder.check_usable(out, settings)
        federation = prepare(settings, out)
        truth, classes, sites = federation.truth, federation.task.classes, len(federation.sites)
        resources = plan_resources(settings, sites)
        with run_folder.claim(out, settings), stage_folder(out) as folder:
            stage = write_stage(folder, settings, federation, resources)
            del federation  # the stage's mapped copy takes its place
            with showing_progress(console, settings, out, sites, progress) as on_round:
                (runtime or RUNTIMES[settings.runtime.name])(stage, on_round)
            return conclude(out, classes, truth)


@contextmanager
def _explaining_lack_of_memory() -> Iterator[None]:
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        if not memory.is_out_of_memory(error):
            raise
        raise FedLNLError(f"Out of memory: {memory.REMEDY}. No finished round is lost.") from None


def conclude(out: Path, classes: Sequence[str], truth: Truth | None) -> Run:
    """Add to the server's files what only the truth can tell, and the report."""
    if truth:
        summary = read_json(out / "summary.json")
        details = summary.pop("details")
        finished = [name for name, site in details["sites"].items() if site["flagged"] is not None]
        for name, rows in truth.site_rows.items():
            details["sites"][name]["noise_rate"] = float((truth.labels[rows] != truth.given[rows]).mean())
        write_json(out / "summary.json", summary | score_run(out, truth, classes, finished) | {"details": details})
    write_report(out)
    return Run(out, json.loads((out / "summary.json").read_bytes()))
