"""FedAvg (McMahan et al., AISTATS 2017): cross-entropy on the given labels. Other trainers override what differs."""

from collections.abc import Iterator
from functools import cached_property, partial
from typing import Any, ClassVar

import numpy as np
import torch
from flwr.app import RecordDict
from torch import Tensor

from client.batches import Batch
from client.perceptron import LossOfLogits, cross_entropy_with_gradient, descend, is_perceptron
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
        batches = self.shuffler.epochs(self.source)
        if self._is_written_out() and self.visit.job.train.optimizer == "sgd" and is_perceptron(self.classifier):
            return descend(self.visit, batches, self.written_out_loss)
        return Descent(self.visit, before_step=self.before_step).run(batches, self.batch_loss)

    def batch_loss(self, batch: Batch) -> Tensor:
        return torch.nn.functional.cross_entropy(self.classifier.logits(batch.inputs), batch.labels)

    def written_out_loss(self, batch: Batch) -> tuple[Tensor, LossOfLogits]:
        """`batch_loss` with its gradient written out, which is faster. It is used only beside its own `batch_loss`."""
        return batch.inputs, partial(cross_entropy_with_gradient, labels=batch.labels.numpy())

    @classmethod
    def _is_written_out(cls) -> bool:
        owner = next(each for each in cls.__mro__ if "written_out_loss" in vars(each))
        return cls.batch_loss is vars(owner).get("batch_loss") and cls.before_step is Trainer.before_step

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
