"""Reading a finished run's files."""

import json
from pathlib import Path
from typing import Any

import yaml

from common.errors import InputError
from common.files import read_json, read_text

Record = dict[str, Any]

_SUMMARY_KEYS = {"method", "rounds", "accuracy", "accuracy_best", "balanced_accuracy", "evaluated_on", "details"}
_DETAIL_KEYS = {"label_confusions", "model_confusions", "classes", "sites"}


def read_summary(folder: Path) -> Record:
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


def read_history(folder: Path, whole_lines: bool = False) -> list[Record]:
    """With `whole_lines`, a last line that is still being written is left out."""
    path = folder / "metrics.jsonl"
    try:
        # Not splitlines, which also splits at characters that JSON text may hold.
        history = [
            json.loads(line) for line in read_text(path).split("\n")[: -1 if whole_lines else None] if line.strip()
        ]
    except json.JSONDecodeError:
        raise _damaged(path) from None
    if not all(isinstance(metrics, dict) and "round" in metrics for metrics in history):
        raise _damaged(path)
    return history


def read_config(folder: Path) -> Record:
    path = folder / "config.yaml"
    try:
        config = yaml.load(read_text(path), getattr(yaml, "CSafeLoader", yaml.SafeLoader))  # a sweep has thousands
    except yaml.YAMLError:
        raise _damaged(path) from None
    return config if isinstance(config, dict) else {}


def _damaged(path: Path) -> InputError:
    return InputError(f"{path} is damaged, or was not written by fedlnl. Restore it from a copy.")


def counted_sites(summary: Record) -> list[Record]:
    """Return the records whose counts add up to the federation's. Secure sums leave one for all sites, and ε none."""
    details = summary["details"]
    return list(filter(None, [details["totals"]])) if "totals" in details else list(details["sites"].values())


def unfinished_sites(summary: Record) -> list[str]:
    sites = summary["details"]["sites"].items()
    return [name for name, site in sites if not site.get("finished", site.get("flagged") is not None)]
