"""FedLNL at a site (Zhou and Wang, AAAI 2024): SGD on the corrected loss alternates with a Bayesian matrix update."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat
from torch import Tensor

from client.batches import Batch
from client.trainers.fedavg import Trainer
from client.visit import Visit
from common.classifier import Tensors
from common.settings import MethodOptions
from common.transition import (
    corrected_loss,
    count_pairs,
    diversity,
    draw_classes,
    draw_transition,
    update_concentration,
)


class FedLNLOptions(MethodOptions):
    diversity_weight: NonNegativeFloat
    """λ in Eq. 16; 0 switches the regulariser off."""
    diversity_scale: Literal["batch", "paper"]
    """Eq. 16 weighs the regulariser by λ·N/N_m, over all of a site's rows at once. On mini-batches that swamps the
    loss when sites are many, so `batch` weighs it by λ. `paper` is the literal reading."""
    decay: Annotated[float, Field(gt=0, le=1)]
    """α1 in Eq. 10, which the paper does not give."""
    count_weight: NonNegativeFloat
    """α2 in Eq. 10 is this times K, so that a row of the matrix gains as much from a batch whatever K is."""


class FedLNLTrainer(Trainer):
    Options = FedLNLOptions

    def __init__(self, visit: Visit) -> None:
        super().__init__(visit)
        self.options = FedLNLOptions(**visit.job.method.options)
        self.concentration = visit.arrays()["concentration"]
        self.diversity_weight = self.options.diversity_weight
        if self.options.diversity_scale == "paper":
            self.diversity_weight *= visit.values["total_rows"] / len(visit.site.rows)

    def batch_loss(self, batch: Batch) -> Tensor:
        probs = self.classifier.logits(batch.inputs).softmax(1)
        loss = corrected_loss(probs, draw_transition(self.concentration), batch.labels)
        if self.diversity_weight:
            loss = loss - self.diversity_weight * diversity(probs)
        # The paper does not say how often the two steps alternate. We do so on every batch, and count from the
        # probabilities at hand, which saves a second pass through the network.
        self._update_belief(probs.detach(), batch.labels)
        return loss

    def _update_belief(self, probs: Tensor, labels: Tensor) -> None:
        class_count = probs.shape[1]
        counts = count_pairs(draw_classes(probs), labels, class_count)
        count_weight = self.options.count_weight * class_count
        self.concentration = update_concentration(self.concentration, counts, self.options.decay, count_weight)

    def reply_arrays(self) -> Tensors:
        return {"concentration": self.concentration}
