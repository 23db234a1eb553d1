"""FedAvg (McMahan et al., AISTATS 2017): cross-entropy on the given labels. Other trainers override what differs."""

from typing import ClassVar

import torch
from flwr.app import RecordDict
from torch import Tensor

from client.batches import Batch
from client.training import run_epochs
from client.visit import Visit
from common.classifier import Tensors
from common.messages import pack
from common.settings import MethodOptions


class Trainer:
    """Lives for one visit. What must last goes into `visit.state`."""

    Options: ClassVar[type[MethodOptions]] = MethodOptions
    steps: ClassVar[tuple[str, ...]] = ()
    """The names of its further methods that answer a `query.<step>` message."""

    def __init__(self, visit: Visit) -> None:
        self.visit = visit
        self.classifier = visit.classifier

    def train(self) -> RecordDict:
        loss = run_epochs(self.visit, self.batch_loss)
        values = {"rows": len(self.visit.site.rows), "loss": float(loss)}
        return pack(values, weights=self.classifier.network.state_dict(), arrays=self.reply_arrays())

    def batch_loss(self, batch: Batch) -> Tensor:
        return torch.nn.functional.cross_entropy(self.classifier.logits(batch.inputs), batch.labels)

    def reply_arrays(self) -> Tensors:
        """Return what the method sends beside the weights."""
        return {}
