"""One training run, from checked settings to a finished run folder."""

import importlib.util
import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from common.errors import InputError
from common.files import read_json, write_json
from common.models import find_architecture
from common.settings import Settings
from fedlnl import run_folder
from fedlnl.reports.progress import showing_progress
from fedlnl.runtimes.local import run_local
from fedlnl.runtimes.processes import run_processes
from fedlnl.runtimes.resources import plan_resources
from fedlnl.runtimes.simulation import run_simulation
from fedlnl.runtimes.stage import Stage, staged
from fedlnl.scenarios.scenario import build_scenario
from fedlnl.scenarios.scoring import score_run
from server.loop import OnRound, build_strategy
from server.task import Task

Runtime = Callable[[Stage, OnRound], None]

RUNTIMES: dict[str, Runtime] = {"local": run_local, "simulation": run_simulation, "processes": run_processes}


@dataclass(frozen=True)
class Run:
    """A finished run."""

    folder: Path
    summary: dict[str, Any]
    """The content of summary.json."""

    @property
    def accuracy(self) -> float:
        return float(self.summary["accuracy"])

    def __repr__(self) -> str:
        return f"Run(folder={str(self.folder)!r}, accuracy={self.accuracy:.4f})"


def run_training(settings: Settings, out: Path | None, progress: bool, runtime: Runtime | None = None) -> Run:
    """Train, or resume. Everything that can be checked is, before the run folder is touched."""
    if settings.runtime.name == "simulation" and not importlib.util.find_spec("ray"):
        raise InputError('runtime=simulation needs Ray. In the project\'s folder, run: pip install ".[simulation]"')
    scenario = build_scenario(settings)
    truth, classes = scenario.truth, scenario.task.classes
    _check_fit(settings, scenario.task)
    resources = plan_resources(settings, len(scenario.task.sites))
    out = out or run_folder.default_folder(settings)
    with run_folder.claim(out, settings), staged(out, settings, scenario, resources) as stage:
        del scenario  # the stage's mapped copy takes its place
        with showing_progress(settings, out, len(stage.site_names), progress) as on_round:
            (runtime or RUNTIMES[settings.runtime.name])(stage, on_round)
        summary = read_json(out / "summary.json")
        details = summary.pop("details")
        finished = [name for name, site in details["sites"].items() if site["flagged"] is not None]
        summary |= {**score_run(out, truth, classes, finished), "details": details}
        write_json(out / "summary.json", summary)
    return Run(out, json.loads((out / "summary.json").read_bytes()))


def _check_fit(settings: Settings, task: Task) -> None:
    federation, sites = settings.federation, len(task.sites)
    if federation.quorum(sites) > federation.round_size(sites):
        raise InputError(
            f"federation.min_replies={federation.min_replies} is more than the {federation.round_size(sites)} sites "
            "of a round. Lower it."
        )
    find_architecture(settings.model, task.shape)
    if settings.train.augment is True and len(task.shape) != 3:
        raise InputError("train.augment shifts and flips images, but the data holds features. Leave it out.")
    build_strategy(settings, task)
