"""FedAvg (McMahan et al., AISTATS 2017): cross-entropy on the given labels. Other trainers override what differs."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import torch
from flwr.app import RecordDict
from torch import Tensor

from client.batches import Batch
from client.report.alone import alone_logits
from client.report.scoring import Outputs, shared_outputs
from client.review.label_issues import Judgement
from client.review.label_test import LabelTest
from client.training import Descent, Shuffler
from client.visit import Visit
from common.protocol.messages import Tensors, pack
from common.sections import MethodOptions


class Trainer:
    """Lives for one visit. What must last goes into `visit.state`."""

    Options: ClassVar[type[MethodOptions]] = MethodOptions
    """The `method.*` keys that a site reads."""
    steps: ClassVar[tuple[str, ...]] = ()
    """The names of its further methods that answer a `query.<step>` message."""

    def __init__(self, visit: Visit) -> None:
        self.visit = visit
        self.classifier = visit.classifier
        self.source = visit.site.source
        self.shuffler = Shuffler(visit)

    @cached_property
    def options(self) -> Any:
        return self.Options(**self.visit.job.method.options)

    def train(self) -> RecordDict:
        values = {"rows": len(self.visit.site.rows), "loss": float(self.fit())}
        return pack(values, weights=self.classifier.network.state_dict(), arrays=self.reply_arrays())

    def fit(self) -> Tensor:
        """Train the classifier, and return the mean loss."""
        descent = Descent(self.visit, before_step=self.before_step)
        return descent.run(self.shuffler.epochs(self.source), self.batch_loss)

    def batch_loss(self, batch: Batch) -> Tensor:
        return torch.nn.functional.cross_entropy(self.classifier.logits(batch.inputs), batch.labels)

    def before_step(self) -> None:
        """Runs between the backward pass and the optimiser's step."""

    def reply_arrays(self) -> Tensors:
        """Return what the method sends beside the weights."""
        return {}

    @classmethod
    def shared_logits(cls, visit: Visit) -> Outputs:
        """Return the final model's logits for the rows that the site is scored on. `sample_rows` bounds them."""
        return shared_outputs(visit)

    @classmethod
    def alone_logits(cls, visit: Visit, rows: np.ndarray) -> Tensor:
        """Return logits for some of those rows, from the site's own data without the row itself; or raise NoRival."""
        return alone_logits(visit, rows)

    @classmethod
    def judging_logits(cls, visit: Visit) -> Iterator[Tensor]:
        """Yield the logits that the labels are judged by, for all of the site's rows, a block at a time."""
        return (logits for _, logits in visit.classifier.outputs(visit.site.data.rows))

    @classmethod
    def judge(cls, visit: Visit) -> Judgement:
        """Judge the site's labels by those logits, and by the federation's verdict."""
        return LabelTest(visit, cls.judging_logits).judgement()
