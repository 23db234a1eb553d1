"""FedNoRo at a site (Wu et al., IJCAI 2023): allow for its own shares of the labels, and if noisy, distil too."""

import copy
import math

import torch
from flwr.app import RecordDict
from torch import Tensor, nn

from client.batches import Batch
from client.trainers.fedavg import Trainer
from client.trainers.losses import row_losses
from client.visit import Visit
from common.protocol.messages import pack
from common.sections import MethodOptions, Share
from common.settings import rounds_in

_TEMPERATURE = 0.8


class FedNoRoOptions(MethodOptions):
    distillation_weight: Share = 0.8
    """How much a noisy site learns from the global model's predictions in place of its labels, at most."""
    ramp: Share = 0.39
    """The share of the rounds over which that weight rises, after the warm-up."""


def adjusted_loss(logits: Tensor, labels: Tensor, shares: Tensor, teacher: Tensor | None, weight: float) -> Tensor:
    """Return (1 - weight)·CE + weight·KL(teacher ‖ p), where p = softmax(logits + log shares).

    As in the authors' code, a class that the site lacks counts as log p = 0, so nothing pulls towards it.
    """
    log_probs = (logits + shares.log()).log_softmax(1).masked_fill(shares == 0, 0)
    loss = nn.functional.nll_loss(log_probs, labels)
    return (
        loss if teacher is None else loss.lerp(nn.functional.kl_div(log_probs, teacher, reduction="batchmean"), weight)
    )


class FedNoRoTrainer(Trainer):
    Options = FedNoRoOptions
    steps = ("class_losses",)

    def __init__(self, visit: Visit) -> None:
        super().__init__(visit)
        self.counts = torch.tensor(visit.site.rows.labels).bincount(minlength=self.classifier.class_count)
        self.shares = (self.counts / self.counts.sum()).to(visit.site.device)
        self.teacher = copy.deepcopy(self.classifier.network).eval() if visit.values["is_noisy"] else None
        length = max(1, rounds_in(self.options.ramp, visit.values["planned_rounds"]))
        risen = min(1, max(0, visit.envelope.round - 1 - visit.values["warm_up_rounds"]) / length)
        self.weight = self.options.distillation_weight * math.exp(-5 * (1 - risen) ** 2)

    def batch_loss(self, batch: Batch) -> Tensor:
        with torch.no_grad():
            taught = None if self.teacher is None else self.classifier.logits(batch.inputs, self.teacher)
        targets = None if taught is None else (taught / _TEMPERATURE).softmax(1)
        return adjusted_loss(self.classifier.logits(batch.inputs), batch.labels, self.shares, targets, self.weight)

    def class_losses(self) -> RecordDict:
        """Return the mean loss for each label, or -1 if that has one row, or fewer than the policy allows."""
        site = self.visit.site
        losses, labels = self.classifier.scan(site.rows, lambda logits, given: [row_losses(logits, given), given])
        means = labels.bincount(losses, len(self.counts)) / self.counts.clamp_min(1)
        return pack(arrays={"losses": means.float().where(self.counts >= max(2, site.min_rows), -1)})
