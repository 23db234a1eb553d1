"""Federated learning that stays accurate when the sites' labels are wrong.

>>> import fedlnl
>>> run = fedlnl.train("noise.rate=0.3", method="fedlnl")
>>> run.accuracy, run.folder
>>> fedlnl.load(run).predict("digits/")
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from client.batches import Batch
    from client.trainers.fedavg import Trainer
    from client.visit import Visit
    from common.errors import FedLNLError, InputError
    from common.models.architectures import Architecture
    from common.protocol.messages import pack, tensors_in, values_in
    from common.protocol.statistics import ArrayForm, ReplyForm
    from common.sections import MethodOptions
    from fedlnl.api import train
    from fedlnl.inference.model import Model, load
    from fedlnl.plugins import Method
    from fedlnl.results import Run
    from server.strategies.fedavg import Strategy

__all__ = [
    "Architecture", "ArrayForm", "Batch", "FedLNLError", "InputError", "Method", "MethodOptions", "Model", "ReplyForm",
    "Run", "Strategy", "Trainer", "Visit", "load", "pack", "tensors_in", "train", "values_in",
]  # fmt: skip

# Imported on first use: PyTorch takes seconds, which `fedlnl --help` must not wait for.
_MODULES = {
    "client.batches": ["Batch"],
    "client.trainers.fedavg": ["Trainer"],
    "client.visit": ["Visit"],
    "common.errors": ["FedLNLError", "InputError"],
    "common.protocol.messages": ["pack", "tensors_in", "values_in"],
    "common.models.architectures": ["Architecture"],
    "common.settings": ["MethodOptions"],
    "fedlnl.api": ["train"],
    "fedlnl.inference.model": ["Model", "load"],
    "fedlnl.plugins": ["Method"],
    "fedlnl.results": ["Run"],
    "common.protocol.statistics": ["ArrayForm", "ReplyForm"],
    "server.strategies.fedavg": ["Strategy"],
}
_HOMES = {name: module for module, names in _MODULES.items() for name in names}


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return importlib.import_module("importlib.metadata").version("fedlnl")
    if name not in _HOMES:
        raise AttributeError(f"module 'fedlnl' has no attribute {name!r}")
    importlib.import_module("fedlnl.shadowing").check_packages()
    return getattr(importlib.import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
