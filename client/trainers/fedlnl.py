"""FedLNL at a site (Zhou and Wang, AAAI 2024): SGD on the corrected loss alternates with a Bayesian matrix update."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat
from torch import Tensor

from client.batches import Batch
from client.trainers.fedavg import Trainer
from client.visit import Visit
from common.noise.transition import fedlnl_step
from common.protocol.messages import Tensors
from common.sections import MethodOptions


class FedLNLOptions(MethodOptions):
    diversity_weight: NonNegativeFloat = 0.01
    """λ in Eq. 16, as published; 0 switches the regulariser off."""
    diversity_scale: Literal["batch", "paper"] = "batch"
    """Eq. 16 weighs the regulariser by λ·N/N_m, over all of a site's rows at once. On mini-batches that swamps the
    loss when sites are many, so `batch` weighs it by λ. `paper` is the literal reading."""
    decay: Annotated[float, Field(gt=0, le=1)] = 0.998
    """α1 in Eq. 10, which the paper does not give."""
    count_weight: NonNegativeFloat = 0.002
    """α2 in Eq. 10 is this times K, so that a row of the matrix gains as much from a batch whatever K is."""


class FedLNLTrainer(Trainer):
    Options = FedLNLOptions

    def __init__(self, visit: Visit) -> None:
        super().__init__(visit)
        self.concentration = visit.arrays()["concentration"]
        self.diversity_weight = self.options.diversity_weight
        if self.options.diversity_scale == "paper":
            self.diversity_weight *= visit.values["total_rows"] / len(visit.site.rows)

    def batch_loss(self, batch: Batch) -> Tensor:
        logits, options = self.classifier.logits(batch.inputs), self.options
        loss, self.concentration = fedlnl_step(
            logits, batch.labels, self.concentration, self.diversity_weight, options.decay, options.count_weight
        )
        return loss

    def reply_arrays(self) -> Tensors:
        return {"concentration": self.concentration}
