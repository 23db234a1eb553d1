"""Federated learning that stays accurate when the sites' labels are wrong.

>>> import fedlnl
>>> run = fedlnl.train("noise.rate=0.3", method="fedlnl")
>>> run.accuracy, run.folder
>>> fedlnl.load(run).predict("digits/")
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from common.errors import FedLNLError, InputError
    from fedlnl.api import train
    from fedlnl.inference.model import Model, load
    from fedlnl.training import Run

__all__ = ["FedLNLError", "InputError", "Model", "Run", "load", "train"]

# Imported on first use: PyTorch takes seconds, which `fedlnl --help` must not wait for.
_HOMES = {
    "FedLNLError": "common.errors",
    "InputError": "common.errors",
    "Model": "fedlnl.inference.model",
    "load": "fedlnl.inference.model",
    "Run": "fedlnl.training",
    "train": "fedlnl.api",
}


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return importlib.import_module("importlib.metadata").version("fedlnl")
    if name not in _HOMES:
        raise AttributeError(f"module 'fedlnl' has no attribute {name!r}")
    importlib.import_module("fedlnl.shadowing").check_packages()
    return getattr(importlib.import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
