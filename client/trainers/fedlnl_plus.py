"""FedLNL+ at a site: tally the anchors with the model as it arrived, then train through the site's own matrix."""

from typing import NamedTuple

import numpy as np
import torch
from flwr.app import ConfigRecord, RecordDict
from pydantic import NonNegativeFloat
from torch import Tensor

from client.batches import Batch
from client.label_issues import Judgement
from client.trainers.fedavg import Trainer
from client.trainers.plus_loss import PlusLoss
from client.visit import Visit
from common import anchors
from common.anchors import Tally
from common.classifier import Tensors
from common.messages import ARRAYS, VALUES, tensors_in, values_in
from common.settings import MethodOptions

_FEDERATION_ANCHORS, _FEDERATION_TIGHT_ANCHORS = 8, 3
"""What the federation's estimates weigh against a site's own anchors: of each class, and in all."""
_MOST_SMOOTHING, _WARM_UP_SMOOTHING, _FLOOR = 0.7, 0.2, 0.01
_PASSES_TO_MEMORISE = 2
_EARLY_VIEW = ("predicted", "ranks")


class PlusSiteOptions(MethodOptions):
    diversity_weight: NonNegativeFloat
    smoothing: NonNegativeFloat
    """How many times its share of scattered wrong labels a site allows for in training."""
    mixup: NonNegativeFloat
    """The largest share of another row that is mixed into a row, as a multiple of the smoothing."""
    site_matrices: bool


class Survey(NamedTuple):
    """A site's training rows as the received model sees them."""

    predicted: np.ndarray
    ranks: np.ndarray
    tally: Tally
    clear: np.ndarray
    """The site's matrix of clear confusions."""


def survey(visit: Visit, options: PlusSiteOptions) -> Survey:
    """Once the site has kept an early view, that stands in for a model which may have learned the wrong labels."""
    shared, labels = _shared_arrays(visit), visit.site.rows.labels.astype(np.int64)
    mass = np.zeros(len(visit.site.classes))

    def measure(logits: Tensor, _: Tensor) -> tuple[Tensor, Tensor]:
        mass[:] += logits.softmax(1).numpy().sum(0)
        return anchors.top_margins(logits.nan_to_num())

    predicted, margins = (each.numpy() for each in visit.classifier.scan(visit.site.rows, measure))
    ranks = anchors.confidence_ranks(margins, predicted, shared["usual_margins"])
    if "predicted" in visit.state:
        predicted, ranks = (visit.state[name].numpy() for name in _EARLY_VIEW)
    tally = anchors.tally_rows(predicted, ranks, labels, margins, mass)
    clear = site_confusions(tally, shared["clear"], shared["gap"]) if options.site_matrices else shared["clear"]
    return Survey(predicted, ranks, tally, clear)


def site_confusions(tally: Tally, clear: np.ndarray, gap: np.ndarray) -> np.ndarray:
    """Adjust the federation's clear confusions to a site's anchors, and add those that only this site has.

    Anchors of a class that the site never labels are the model's mistakes, which `below_diagonal` discounts.
    """
    shares = anchors.row_shares(anchors.below_diagonal(tally.pairs) + _FEDERATION_ANCHORS * clear)
    own = anchors.clear_cells(shares, gap) * anchors.revival(tally.mass, tally.labelled)
    return anchors.row_shares(shares * np.where(clear > 0, 1, own))


def _shared_arrays(visit: Visit) -> dict[str, np.ndarray]:
    return {name: tensor.numpy() for name, tensor in tensors_in(visit.content, ARRAYS).items()}


def _judge_rows(visit: Visit, clear: np.ndarray) -> list[Tensor]:
    """Judge by Bayes' rule. Half the matrix is the labels' frequency, so a rare label is not suspect for being rare."""
    by_label = torch.from_numpy((clear + _shared_arrays(visit)["label_shares"]).T.copy())

    def measure(logits: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        joint = logits.softmax(1) * by_label[labels]
        return (joint.gather(1, labels[:, None])[:, 0] / joint.sum(1)).nan_to_num(), logits.argmax(1)

    return visit.classifier.scan(visit.site.data.rows, measure)


class FedLNLPlusTrainer(Trainer):
    Options = PlusSiteOptions

    def __init__(self, visit: Visit) -> None:
        super().__init__(visit)
        self.options = PlusSiteOptions(**visit.job.method.options)
        self.survey = found = survey(visit, self.options)
        if visit.values["frozen"] and "predicted" not in visit.state:
            visit.state.update({name: torch.from_numpy(getattr(found, name)) for name in _EARLY_VIEW})
            visit.state["chances"] = _judge_rows(visit, found.clear)[0]
        smoothing, passes = self.smoothing(), visit.values["passes"]
        # Mixup slows a model that is still learning, so it waits for one that is memorising.
        self.most_mixed = min(0.5, self.options.mixup * smoothing * min(1, max(0, passes - _PASSES_TO_MEMORISE)))
        matrix = self.training_matrix(smoothing)
        # The corrected loss flattens as the matrix leaves the identity, which would slow training down.
        self.loss_scale = float(matrix.diagonal().mean()) ** -0.5
        self.by_label = torch.from_numpy(matrix.T.astype(np.float32, order="C")).to(visit.site.device)

    def smoothing(self) -> float:
        """Scattered wrong labels cancel out until the model meets the same rows again, and starts to memorise them."""
        values, found = self.visit.values, self.survey
        scattered = values["scattered"] if values["warm"] else 0
        if values["warm"] and self.options.site_matrices:
            scattered = anchors.scattered_share(found.tally, found.clear, scattered, _FEDERATION_TIGHT_ANCHORS)
        rise = min(1, values["passes"] / _PASSES_TO_MEMORISE)
        return float(rise * min(_MOST_SMOOTHING, self.options.smoothing * scattered))

    def training_matrix(self, smoothing: float) -> np.ndarray:
        shared, classes = _shared_arrays(self.visit), len(self.visit.site.classes)
        if not self.visit.values["warm"]:
            return (1 - _WARM_UP_SMOOTHING) * np.eye(classes, dtype=np.float32) + _WARM_UP_SMOOTHING / classes
        clear = anchors.scale_confusions(anchors.below_diagonal(self.survey.clear), shared["revival"])
        matrix = (1 - smoothing) * anchors.row_shares(clear) + smoothing * shared["label_shares"]
        return (1 - _FLOOR) * matrix + _FLOOR / classes

    def batch_loss(self, batch: Batch) -> Tensor:
        if self.visit.values["undecided"]:
            return super().batch_loss(batch)
        inputs, columns = batch.inputs, self.by_label.index_select(0, batch.labels)
        mixed = self.most_mixed and self.most_mixed * float(torch.rand(()))
        logits = self.classifier.logits(inputs.lerp(inputs.roll(1, 0), mixed) if mixed else inputs)
        return PlusLoss.apply(logits, columns, mixed, self.options.diversity_weight, self.loss_scale)

    def train(self) -> RecordDict:
        reply, disagreeing = super().train(), int((self.survey.predicted != self.visit.site.rows.labels).sum())
        reply[VALUES] = ConfigRecord(values_in(reply) | {"disagreeing": disagreeing})
        return reply

    def reply_arrays(self) -> Tensors:
        return self.survey.tally.tensors()

    @classmethod
    def judge(cls, visit: Visit) -> Judgement:
        found = survey(visit, PlusSiteOptions(**visit.job.method.options))
        chances, predicted = _judge_rows(visit, found.clear)
        chances = (chances + visit.state.get("chances", chances)) / 2
        share = anchors.wrong_share(found.tally, _shared_arrays(visit)["precision"])
        return Judgement(chances.numpy(), predicted.numpy(), wrong_share=share)
