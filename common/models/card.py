"""What a saved model records of its training."""

from importlib.metadata import version
from typing import Any

from common.sections import Section


class ModelCard(Section, extra="ignore"):
    method: str
    rounds: int
    date: str
    """Of the last round, in UTC."""
    sites: list[str]
    versions: dict[str, str]
    """The server's."""
    evaluated_on: str
    scores: dict[str, float | list[float] | None]
    privacy: dict[str, Any]


def package_versions() -> dict[str, str]:
    return {package: version(package) for package in ("fedlnl", "flwr", "torch", "torchvision", "numpy")}
