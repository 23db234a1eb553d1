"""FedAvg (McMahan et al., AISTATS 2017): cross-entropy on the given labels. Other trainers override what differs."""

from typing import ClassVar

import torch
from flwr.app import RecordDict
from torch import Tensor

from client.batches import Batch
from client.label_issues import Judgement
from client.training import Descent, Shuffler
from client.visit import Visit
from common.classifier import Tensors
from common.messages import ARRAYS, pack, tensors_in
from common.settings import MethodOptions
from common.transition import judge_labels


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
    def judge(cls, visit: Visit) -> Judgement:
        """Judge the site's labels with the final model, and the strategy's `final_arrays`."""
        transition = tensors_in(visit.content, ARRAYS).get("transition")
        chances, predicted = visit.classifier.scan(
            visit.site.data.rows, lambda logits, labels: judge_labels(logits.softmax(1), transition, labels)
        )
        return Judgement(chances.numpy(), predicted.numpy())
