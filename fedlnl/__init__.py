"""Federated learning that stays accurate when the sites' labels are wrong.

>>> import fedlnl
>>> run = fedlnl.train("noise.rate=0.3", method="fedlnl")
>>> run.accuracy, run.folder
>>> fedlnl.load(run).predict("digits/")
"""

import importlib
import os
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
    from fedlnl.api import apply, train
    from fedlnl.estimator import FederatedClassifier
    from fedlnl.inference.model import Model, load
    from fedlnl.plugins import Method
    from fedlnl.run import Run
    from server.strategies.fedavg import Strategy

__all__ = [
    "Architecture", "ArrayForm", "Batch", "FedLNLError", "FederatedClassifier", "InputError", "Method", "MethodOptions",
    "Model", "ReplyForm", "Run", "Strategy", "Trainer", "Visit", "apply", "load", "pack", "tensors_in",
    "train", "values_in",
]  # fmt: skip

# ONNX Runtime reports to its maker from the moment that it is imported, which other libraries may do.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
# Apple's GPUs lack a few kernels, such as the Dirichlet draw. PyTorch reads this when it is imported.
os.environ.setdefault("PYTORCH_ENABLE_MPS_FALLBACK", "1")

# The lightest first, and only on first use: PyTorch takes seconds, which `fedlnl --help` must not wait for.
_MODULES = (
    *("common.errors", "common.sections", "common.protocol.statistics", "common.protocol.messages"),
    *(
        "common.models.architectures",
        "fedlnl.inference.model",
        "client.trainers.fedavg",
        "fedlnl.plugins",
        "fedlnl.api",
        "fedlnl.estimator",
    ),
)


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return importlib.import_module("importlib.metadata").version("fedlnl")
    if name not in __all__:
        raise AttributeError(f"module 'fedlnl' has no attribute {name!r}")
    importlib.import_module("fedlnl.shadowing").check_packages()
    return next(vars(each)[name] for each in map(importlib.import_module, _MODULES) if name in vars(each))


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
