"""The files of a finished run that the report draws on."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from common.errors import InputError
from common.files import read_json, read_text
from server.matrix_file import read_matrix

Record = dict[str, Any]

_SUMMARY_KEYS = {"method", "rounds", "accuracy", "accuracy_best", "balanced_accuracy", "evaluated_on", "details"}
_DETAIL_KEYS = {"label_confusions", "model_confusions", "classes", "sites"}


@dataclass(frozen=True)
class RunFiles:
    summary: Record
    history: list[Record]
    config: Record
    classes: list[str]
    transition: np.ndarray | None
    true_transition: np.ndarray | None


def read_run(folder: Path) -> RunFiles:
    summary = _read_summary(folder)
    classes = list(summary["details"]["classes"])

    def matrix(name: str) -> np.ndarray | None:
        return read_matrix(folder / name, classes) if (folder / name).exists() else None

    history, config = _read_history(folder / "metrics.jsonl"), _read_config(folder / "config.yaml")
    return RunFiles(summary, history, config, classes, matrix("transition.csv"), matrix("true_transition.csv"))


def _read_summary(folder: Path) -> Record:
    path = folder / "summary.json"
    if not path.exists():
        if (folder / "metrics.jsonl").exists() or (folder / "checkpoint").exists():
            raise InputError(
                f"{folder} has no summary.json, so its run has not finished. "
                "Wait for it, or run the same training command again to resume it."
            )
        raise InputError(f"{folder} is not a run folder. Name the folder that `fedlnl train` wrote, such as runs/NAME.")
    summary = read_json(path)
    if _SUMMARY_KEYS - set(summary) or _DETAIL_KEYS - set(summary["details"] or ()):
        raise _damaged(path)
    return summary


def _read_history(path: Path) -> list[Record]:
    try:
        # Not splitlines, which also splits at characters that JSON text may hold.
        history = [json.loads(line) for line in read_text(path).split("\n") if line.strip()]
    except json.JSONDecodeError:
        raise _damaged(path) from None
    if not all(isinstance(metrics, dict) and "round" in metrics for metrics in history):
        raise _damaged(path)
    return history


def _read_config(path: Path) -> Record:
    try:
        config = yaml.safe_load(read_text(path))
    except yaml.YAMLError:
        raise _damaged(path) from None
    if not isinstance(config, dict):
        raise _damaged(path)
    return config


def _damaged(path: Path) -> InputError:
    return InputError(f"{path} is damaged, or was not written by fedlnl. Restore it from a copy.")
