"""FedLSR (Jiang et al., CIKM 2022): two views of a batch share one sharpened prediction, and are drawn together."""

import torch
from pydantic import NonNegativeFloat
from torch import Tensor, nn

from client.batches import Batch
from client.trainers.fedavg import Trainer
from client.trainers.losses import sharpen
from client.visit import Visit
from common.kinds import row_kind
from common.sections import MethodOptions, Share

_INVERSE_TEMPERATURE = 3
_FLOOR = 1e-6


class FedLSROptions(MethodOptions):
    distillation_weight: NonNegativeFloat = 0.4
    """The weight of the loss that makes the predictions for a row's two views agree."""
    ramp: Share = 0.2
    """The share of the rounds over which that weight rises from 0."""
    double_softmax: bool = True
    """The authors' code hands probabilities to a loss that applies softmax again, which bounds the loss."""
    feature_noise: NonNegativeFloat = 0.3
    """The second view of a table's row or of features, for which the paper has none, in standard deviations."""


def jensen_shannon(first: Tensor, second: Tensor) -> Tensor:
    """Average over the classes as well as the rows, as the authors' code does."""
    first, second = first.clamp_min(_FLOOR), second.clamp_min(_FLOOR)
    middle = ((first + second) / 2).log()
    return (first * (first.log() - middle) + second * (second.log() - middle)).mean() / 2


class FedLSRTrainer(Trainer):
    Options = FedLSROptions

    def __init__(self, visit: Visit) -> None:
        super().__init__(visit)
        self.distillation_weight = self.options.distillation_weight * visit.ramp(self.options.ramp)

    def batch_loss(self, batch: Batch) -> Tensor:
        first, second = self.classifier.logits(batch.inputs), self.classifier.logits(self.second_view(batch))
        mixed = sharpen(second.softmax(1).lerp(first.softmax(1), float(torch.rand(()))))
        loss = nn.functional.cross_entropy(
            mixed if self.options.double_softmax else (mixed + 1e-12).log(), batch.labels
        )
        sharp = ((_INVERSE_TEMPERATURE * logits).softmax(1) for logits in (first, second))
        return loss + self.distillation_weight * jensen_shannon(*sharp)

    def second_view(self, batch: Batch) -> Tensor:
        rows, kind = self.source.stored(batch.rows), row_kind(self.visit.site.encoding)
        return kind.distort(rows, self.classifier.preprocess, self.options.feature_noise)
