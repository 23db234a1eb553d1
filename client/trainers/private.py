"""What all trainers share under ε, where no verdict comes from the server."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from flwr.app import RecordDict
from torch import Tensor

from client.refusal import Refusal
from client.review.label_issues import Judgement
from client.review.label_test import LabelTest
from client.trainers.fedavg import Trainer
from client.trainers.fedlnl_linear import FedLNLLinearTrainer, SiteRows
from client.visit import Visit
from common.linear.solver import is_solvable

_MOST_ROWS_SOLVED = 5_000


class NoisyModelTrainer(Trainer):
    @classmethod
    def judge(cls, visit: Visit) -> Judgement:
        """Noise makes the shared model sure of some mistakes, which would pass as wrong labels.

        So it ranks the labels, and a model of the site's own exact rows must show as many wrong before any is flagged.
        """
        judgement, features = super().judge(visit), sum(visit.classifier.preprocess.widths)
        if not (judgement.wrong_share and is_solvable(features, len(visit.site.classes))):
            return replace(judgement, wrong_share=0.0)
        fits = (own := SiteRows(visit, _MOST_ROWS_SOLVED)).solve(with_correction=True)

        def own_logits(visit: Visit) -> Iterator[Tensor]:
            return own.unseen_logits(np.arange(len(visit.site.data.rows)), fits)

        second = LabelTest(visit, own_logits).judgement().wrong_share or 0.0
        return replace(judgement, wrong_share=min(judgement.wrong_share, second))


class PrivateLinearTrainer(NoisyModelTrainer):
    def train(self) -> RecordDict:
        """The server asks for noisy sums instead."""
        raise Refusal("privacy.epsilon does not cover this question")

    @classmethod
    def alone_logits(cls, visit: Visit, rows: np.ndarray) -> Tensor:
        return FedLNLLinearTrainer.alone_logits(visit, rows)
