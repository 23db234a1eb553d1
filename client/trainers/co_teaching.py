"""Co-teaching (Han et al., NeurIPS 2018): in each batch, a network trains on the other one's smallest losses."""

import torch
from torch import Tensor

from client.batches import Batch
from client.trainers.fedavg import Trainer
from client.trainers.losses import row_losses
from client.visit import Visit
from common.sections import MethodOptions, Share


class CoTeachingOptions(MethodOptions):
    forget_ramp: Share = 0.05
    """The share of the rounds over which the forget rate rises from 0. The paper takes 10 of 200 epochs."""


def exchanged_loss(first: Tensor, second: Tensor, kept_share: float) -> Tensor:
    """Take both networks' losses by row, and return the sum of their means over the rows that the other keeps."""
    count = max(1, int(kept_share * len(first)))
    kept = [each.detach().topk(count, largest=False).indices for each in (second, first)]
    return torch.stack([own[rows].mean() for own, rows in zip((first, second), kept, strict=True)]).sum()


class CoTeachingTrainer(Trainer):
    Options = CoTeachingOptions

    def __init__(self, visit: Visit) -> None:
        super().__init__(visit)
        self.kept_share = 1 - visit.values["forget_rate"] * visit.ramp(self.options.forget_ramp)

    def fit(self) -> Tensor:
        return super().fit() / 2

    def batch_loss(self, batch: Batch) -> Tensor:
        logits = (self.classifier.logits(batch.inputs, network) for network in self.classifier.networks)
        first, second = (row_losses(each, batch.labels) for each in logits)
        return exchanged_loss(first, second, self.kept_share)
