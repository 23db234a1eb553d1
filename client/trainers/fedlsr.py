"""FedLSR (Jiang et al., CIKM 2022): two views of a batch share one sharpened prediction, and are drawn together."""

from collections.abc import Callable
from functools import cache

import torch
from pydantic import NonNegativeFloat
from torch import Tensor, nn

from client.batches import Batch
from client.losses import sharpen
from client.trainers.fedavg import Trainer
from client.visit import Visit
from common.settings import MethodOptions, Share

_INVERSE_TEMPERATURE = 3
_FLOOR = 1e-6


class FedLSROptions(MethodOptions):
    distillation_weight: NonNegativeFloat
    ramp: Share
    double_softmax: bool
    """The authors' code hands probabilities to a loss that applies softmax again, which bounds the loss."""
    feature_noise: NonNegativeFloat
    """The second view of a table's row or of features, for which the paper has none, in standard deviations."""


@cache
def _distortion(channels: int) -> Callable[[Tensor], Tensor]:
    from torchvision.transforms import v2

    colours = [v2.RandomApply([v2.ColorJitter(0.8, 0.8, 0.8, 0.2)], 0.8), v2.RandomGrayscale(0.2)]
    distort: Callable[[Tensor], Tensor] = v2.Compose([v2.RandomHorizontalFlip(), *colours * (channels in (1, 3))])
    return distort


def jensen_shannon(first: Tensor, second: Tensor) -> Tensor:
    """Average over the classes as well as the rows, as the authors' code does."""
    first, second = first.clamp_min(_FLOOR), second.clamp_min(_FLOOR)
    middle = ((first + second) / 2).log()
    return (first * (first.log() - middle) + second * (second.log() - middle)).mean() / 2


class FedLSRTrainer(Trainer):
    Options = FedLSROptions

    def __init__(self, visit: Visit) -> None:
        super().__init__(visit)
        self.options = FedLSROptions(**visit.job.method.options)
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
        if batch.inputs.ndim != 4:
            return batch.inputs + self.options.feature_noise * torch.randn_like(batch.inputs)
        images = self.source.stored(batch.rows).permute(0, 3, 1, 2).contiguous() / 255
        return self.classifier.preprocess(255 * _distortion(images.shape[1])(images).permute(0, 2, 3, 1).contiguous())
