"""FedCorr at a site (Xu et al., CVPR 2022): mixup, a measure of how noisy the site is, and relabelling.

The corrected labels are the method's state. The site's files and its label list keep the given ones.
"""

from dataclasses import replace

import torch
from flwr.app import RecordDict
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn

from client.batches import Batch
from client.trainers.fedavg import Trainer
from client.trainers.losses import ProximalTerm, draw_mixing_weight, mix, row_losses
from client.visit import Visit
from common.noise.mixtures import chance_of_low_group
from common.protocol.messages import Tensors, pack
from common.sections import MethodOptions, Share

_MOST_ROWS_COMPARED = 4000  # the distances take the square of this


class FedCorrOptions(MethodOptions):
    mixup: PositiveFloat = 1.0
    """The Beta parameter of mixup, which blends pairs of rows. Higher blends more evenly."""
    proximal_weight: NonNegativeFloat = 5.0
    """β, the pull towards the global weights in stage 1."""
    neighbours: PositiveInt = 20
    """How many neighbours estimate the predictions' intrinsic dimension, by which noisy sites are found."""
    relabel_share: Share = 0.5
    """π, the share of a site's suspects that may be relabelled."""
    confidence: Share = 0.5
    """θ, the least probability for a new label."""


def intrinsic_dimension(points: Tensor, neighbours: int) -> Tensor:
    """Return the mean local intrinsic dimension, −k / Σ log(dᵢ / dₖ). Under three points give 0."""
    if len(points) < 3:
        return torch.zeros(())
    nearest = (
        torch.cdist(points, points).fill_diagonal_(torch.inf).topk(min(neighbours, len(points) - 1), largest=False)
    )
    distances = nearest.values + 1e-6
    spread = -(distances / distances[:, -1:]).log().mean(1)
    # Where all neighbours are equally far, as equal predictions are, the formula has no value.
    return torch.where(spread > 1e-3, 1 / spread, 0).mean()


class FedCorrTrainer(Trainer):
    Options = FedCorrOptions
    steps = ("relabel_suspects", "relabel_all")

    def __init__(self, visit: Visit) -> None:
        super().__init__(visit)
        self.rows = visit.site.rows
        if "labels" in visit.state:
            self.rows = replace(self.rows, labels=visit.state["labels"].numpy())
            self.source = self.source._replace(labels=visit.state["labels"].to(visit.site.device))
        self.screening = visit.values.get("screening", False)
        self.pull = self.options.proximal_weight * visit.values["noise_estimate"] if self.screening else 0
        self.proximal_term = ProximalTerm(self.classifier.network) if self.pull else None

    def batch_loss(self, batch: Batch) -> Tensor:
        weight = draw_mixing_weight(self.options.mixup)
        targets = mix(nn.functional.one_hot(batch.labels, self.classifier.class_count).float(), weight)
        inputs = self.classifier.preprocess.blend(batch.inputs.roll(1, 0), batch.inputs, weight)
        return nn.functional.cross_entropy(self.classifier.logits(inputs), targets)

    def before_step(self) -> None:
        if self.proximal_term:
            self.proximal_term.pull(self.pull, squared=False)

    def reply_arrays(self) -> Tensors:
        if not self.screening:
            return {"dimension": torch.zeros(1)}
        stride = len(self.rows) // _MOST_ROWS_COMPARED + 1
        self.visit.state["losses"], probs = self.classifier.scan(
            self.rows, lambda logits, labels: (row_losses(logits, labels), logits[::stride].softmax(1))
        )
        return {"dimension": intrinsic_dimension(probs, self.options.neighbours)[None]}

    def relabel_suspects(self) -> RecordDict:
        """Estimate the site's noise from its own model's losses, and relabel among the largest of them."""
        losses = self.visit.state.get("losses", torch.zeros(len(self.rows)))
        noise = float((chance_of_low_group(losses.numpy()) < 0.5).mean())
        suspects = torch.zeros(len(losses), dtype=torch.bool)
        suspects[losses.topk(int(len(losses) * noise * self.options.relabel_share)).indices] = True
        self._relabel(suspects)
        return pack({"noise_estimate": noise})

    def relabel_all(self) -> RecordDict:
        self._relabel(torch.ones(len(self.rows), dtype=torch.bool))
        return pack()

    def _relabel(self, allowed: Tensor) -> None:
        confidence, predicted = self.classifier.scan(self.rows, lambda logits, _: logits.softmax(1).max(1))
        sure = allowed & (confidence > self.options.confidence)
        self.visit.state["labels"] = torch.where(sure, predicted, torch.tensor(self.rows.labels))
