"""`tracking`: each round's figures, for TensorBoard or MLflow. Both get what metrics.jsonl has."""

import importlib.util
import logging
import os
import shutil
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Protocol

from common.errors import InputError, printable
from common.files import read_json, write_json
from common.settings import Settings
from fedlnl.reports.report.tables import main_settings
from fedlnl.reports.run_files import read_history, read_summary
from server.loop import OnRound

logger = logging.getLogger("fedlnl")

Figures = Mapping[str, float]


class _Tracker(Protocol):
    logged_rounds: int

    def log(self, step: int, figures: Figures) -> None: ...

    def close(self, is_finished: bool) -> None: ...


class _TensorBoard:
    def __init__(self, out: Path, settings: Mapping[str, str]) -> None:
        from torch.utils.tensorboard import SummaryWriter

        # A resume writes all rounds anew, so that none is there twice.
        shutil.rmtree(out / "tensorboard", ignore_errors=True)
        self._writer, self.logged_rounds = SummaryWriter(out / "tensorboard", flush_secs=5), 0
        self._writer.add_text("settings", "\n".join(f"    {key}={value}" for key, value in settings.items()))

    def log(self, step: int, figures: Figures) -> None:
        for name, value in figures.items():
            self._writer.add_scalar(name, value, step)

    def close(self, is_finished: bool) -> None:
        self._writer.close()


class _MLflow:
    """It goes where MLflow's own settings say. A resume goes on in the same MLflow run."""

    def __init__(self, out: Path, settings: Mapping[str, str]) -> None:
        os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
        from mlflow import MlflowClient
        from mlflow.entities import Param

        self._client, record = MlflowClient(), out / "mlflow.json"
        name = os.environ.get("MLFLOW_EXPERIMENT_NAME", "fedlnl")
        known = self._client.get_experiment_by_name(name)
        experiment = known.experiment_id if known else self._client.create_experiment(name)
        stored = read_json(record)["run_id"] if record.exists() else None
        if stored and self._client.search_runs([experiment], f"attributes.run_id = '{stored}'"):
            self._run = stored
            self._client.update_run(stored, status="RUNNING")
        else:
            self._run = self._client.create_run(experiment, run_name=out.absolute().name).info.run_id
            # MLflow lets no parameter change, and a resume may change the rounds.
            fixed = [Param(key, value) for key, value in settings.items() if key != "federation.rounds"]
            self._client.log_batch(self._run, params=fixed)
            write_json(record, {"run_id": self._run})
        self.logged_rounds = max(
            (each.step for each in self._client.get_metric_history(self._run, "seconds")), default=0
        )

    def log(self, step: int, figures: Figures) -> None:
        from mlflow.entities import Metric

        now = int(1000 * time.time())
        self._client.log_batch(self._run, [Metric(name, value, now, step) for name, value in figures.items()])

    def close(self, is_finished: bool) -> None:
        self._client.set_terminated(self._run, "FINISHED" if is_finished else "FAILED")


def check_tracking(settings: Settings) -> None:
    if settings.tracking and not importlib.util.find_spec(settings.tracking):
        raise InputError(
            f"tracking={settings.tracking} needs that package. In the project's folder, run: "
            f'pip install ".[{settings.tracking}]"'
        )


@contextmanager
def tracking(settings: Settings, out: Path) -> Iterator[OnRound]:
    """The block ends once the summary is written. A tracker that fails is dropped, since the run matters more."""
    trackers: list[_Tracker] = []

    @contextmanager
    def forgiving() -> Iterator[None]:
        try:
            yield
        except Exception as error:
            trackers.clear()
            logger.warning(
                "tracking=%s failed, and the run goes on without it: %s", settings.tracking, printable(error)
            )

    def on_round(metrics: Mapping[str, Any]) -> None:
        for tracker in trackers:
            with forgiving():
                is_next = metrics["round"] == tracker.logged_rounds + 1
                for line in (
                    [metrics]
                    if is_next
                    else read_history(out, whole_lines=True)[tracker.logged_rounds : metrics["round"]]
                ):
                    tracker.log(line["round"], _figures(line))
                    tracker.logged_rounds = line["round"]

    if settings.tracking:
        with forgiving():
            shown = main_settings(settings.as_dict())
            trackers.append(_MLflow(out, shown) if settings.tracking == "mlflow" else _TensorBoard(out, shown))
    is_finished = False
    try:
        yield on_round
        is_finished = True
    finally:
        for tracker in trackers:
            with forgiving():
                if is_finished:
                    tracker.log((summary := read_summary(out))["rounds"], _figures(summary, "final/"))
                tracker.close(is_finished)


def _figures(record: Mapping[str, Any], prefix: str = "") -> Figures:
    return {prefix + name: value for name, value in record.items() if type(value) in (int, float) and name != "round"}
