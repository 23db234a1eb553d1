"""FedLNL+ at a site: tally the anchors with the model as it arrived, then train through the server's matrix."""

from typing import Any

import numpy as np
import torch
from pydantic import NonNegativeFloat
from torch import Tensor, nn

from client.batches import Batch
from client.perceptron import LossOfLogits
from client.trainers.fedavg import Trainer
from client.trainers.plus_loss import WrittenOut, plus_loss
from client.visit import Visit
from common.noise import anchors
from common.noise.correction import matrix_after_review
from common.protocol.messages import ARRAYS, Tensors, tensors_in
from common.sections import MethodOptions


class PlusSiteOptions(MethodOptions):
    diversity_weight: NonNegativeFloat = 0.03
    """The weight of the regulariser, which rewards diverse predictions. 0 is off."""


class FedLNLPlusTrainer(Trainer):
    Options = PlusSiteOptions

    def __init__(self, visit: Visit) -> None:
        super().__init__(visit)
        arrays = tensors_in(visit.content, ARRAYS)
        self.tally = self.tally_anchors(arrays["usual_margins"]) if "usual_margins" in arrays else {}
        self.by_label = None
        if "matrix" in arrays:
            self.by_label = self.less_corrected(arrays["matrix"]).T.contiguous().to(visit.site.device)
            self.most_mixed = float(arrays["most_mixed"])
            # The corrected loss flattens as the matrix leaves the identity, which would slow training down.
            self.loss_scale = float(arrays["matrix"].diagonal().mean()) ** -0.5
            data, device = visit.site.data, visit.site.device
            self.reviewed = torch.from_numpy(data.in_the_rounds[1]).to(device) if data.review.decisions else None

    def less_corrected(self, matrix: Tensor) -> Tensor:
        """The matrix is of the labels before any review. The errors that a review has found are no longer there."""
        data = self.visit.site.data
        if not data.review.corrected or not data.in_the_rounds[1].any():
            return matrix
        return torch.from_numpy(matrix_after_review(matrix.numpy(), data.labels_before_review, *data.in_the_rounds))

    def tally_anchors(self, usual_margins: Tensor) -> Tensors:
        """Return the tally of the site's anchors, and how many of its labels the model agrees with."""
        source, classifier, parts = self.source, self.classifier, []
        labels = self.visit.site.data.labels_before_review[: len(source.labels)].astype(np.int64)
        batches = map(source.stored, torch.arange(len(labels), device=source.store.device).split(classifier.batch_rows))
        for logits in classifier.device_logits(batches):
            parts.append((*anchors.top_margins(logits.nan_to_num()), logits.softmax(1).sum(0, keepdim=True)))
        predicted, margins, masses = (torch.cat(column).cpu().numpy() for column in zip(*parts, strict=True))
        ranks = anchors.confidence_ranks(margins, predicted, usual_margins.numpy())
        tally = anchors.tally_rows(predicted, ranks, labels, margins, masses.sum(0, np.float64))
        return tally.tensors() | {"agreeing": torch.tensor(float((predicted == labels).sum()))}

    def batch_loss(self, batch: Batch) -> Tensor:
        if self.by_label is None:
            return super().batch_loss(batch)
        inputs, loss_of = self.written_out_loss(batch)
        return WrittenOut.apply(self.classifier.logits(inputs), loss_of)

    def written_out_loss(self, batch: Batch) -> tuple[Tensor, LossOfLogits]:
        if self.by_label is None:
            return super().written_out_loss(batch)
        inputs, columns = batch.inputs, self.by_label.index_select(0, batch.labels)
        if self.reviewed is not None:  # the matrix is of labels that nobody has checked
            as_given = nn.functional.one_hot(batch.labels, self.classifier.class_count).float()
            columns = torch.where(self.reviewed[batch.rows, None], as_given, columns)
        mixed = self.most_mixed and self.most_mixed * float(torch.rand(()))
        inputs = self.classifier.preprocess.blend(inputs, inputs.roll(1, 0), mixed) if mixed else inputs

        def loss_of(logits: Any) -> tuple[Any, Any]:
            own = columns.numpy() if isinstance(logits, np.ndarray) else columns
            return plus_loss(logits, own, mixed, self.options.diversity_weight, self.loss_scale)

        return inputs, loss_of

    def reply_arrays(self) -> Tensors:
        return self.tally
