"""The accuracies that FedLNL's paper prints, found by a run's settings."""

import csv
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

_FILE = Path(__file__).with_name("published.csv")
_MODELS = {"cifar10": "ResNet-18", "cifar100": "ResNet-34", "clothing1m": "pretrained ResNet-50"}
_ROWS = {"cifar10": 50_000, "cifar100": 50_000, "clothing1m": 1_000_000}
# CIFAR is known by its class names, in any file.
_SIGNS = {(10, "automobile"): "cifar10", (100, "aquarium_fish"): "cifar100"}


@dataclass(frozen=True)
class Published:
    accuracy: float
    """In percent."""
    source: str


def published_cell(config: Mapping[str, Any], classes: Sequence[str]) -> Published | None:
    """Match the data, noise, sites and method. A small counterpart, with `cnn` or fewer rounds, matches too."""
    data, noise, partition = config["data"], config["noise"], config["partition"]
    name = next(
        (name for (size, sign), name in _SIGNS.items() if size == len(classes) and sign in classes), data["name"]
    )
    if data.get("given") or data.get("sites") or not config["model"]["name"].startswith(("resnet", "cnn")):
        return None
    split = f"{partition['classes']} classes" if partition["name"] == "classes" else partition["name"]
    # A part of the data matches if its sites are as large as the paper's.
    sites = (partition["sites"] or 0) * (_ROWS.get(name, 0) / data["rows"] if data.get("rows") else 1)
    line = _lines().get((name, noise["name"], f"{noise.get('rate') or 0:g}", split, f"{sites:g}"), {})
    if not (figure := line.get(config["method"]["name"])):
        return None
    return Published(float(figure), f"Zhou and Wang (AAAI 2024), with {_MODELS[name]}, all rows and 300 rounds")


@cache
def _lines() -> dict[tuple[str, ...], dict[str, str]]:
    with _FILE.open(encoding="utf-8", newline="") as file:
        return {tuple(line.values())[:5]: line for line in csv.DictReader(file)}
