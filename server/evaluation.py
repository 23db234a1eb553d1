"""Scoring the global model."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from flwr.app import Message, RecordDict

from common.data.rows import Rows
from common.devices import choose_device
from common.models.classifier import Classifier
from common.protocol import messages
from common.protocol.messages import Tensors
from common.protocol.statistics import ArrayForm, ReplyForm
from common.scores.card import Card, accuracies, as_figures, class_balance, probabilities, score_rows
from common.scores.ranking import Batch
from common.settings import Settings
from server.roster import Member
from server.send import Send
from server.task import Task


class Evaluator:
    """Scores on the test set, or without one on the rows that the sites hold out."""

    def __init__(self, settings: Settings, task: Task, scaling: Tensors, members: Mapping[str, Member]) -> None:
        self._task, self._scaling, self._members = task, scaling, members
        device = choose_device(settings.device, in_float64=bool(task.encoding.columns))
        self.classifier = Classifier(settings.model, task.encoding, len(task.classes), device, settings.precision)

    def score(self, weights: Tensors, send: Send) -> tuple[dict[str, float | None], np.ndarray]:
        """Return the accuracies, and a (K, K) matrix whose [i, j] counts the rows labelled i and predicted as j."""
        self.classifier.load(weights, self._scaling)
        confusion = self.classifier.confusion(self._task.test) if self._task.test else self._ask_sites(weights, send)
        figures = confusion_figures(confusion)
        scores = {key: value for key, value in figures.items() if not key.endswith("_range")}
        if self._task.validation:
            scores["validation_accuracy"] = self.validate(weights)
        return scores, confusion

    def test_card(self, weights: Tensors, positive: int | None) -> Card | None:
        """Return all the scores on the test set, if there is one. That costs too much for every round."""
        if not (test := self._task.test):
            return None
        self.classifier.load(weights, self._scaling)

        def batches() -> Iterator[Batch]:
            return ((block.labels, probabilities(logits)) for block, logits in self.classifier.outputs(test))

        return score_rows(batches, len(self._task.classes), positive)[0]

    def validate(self, weights: Tensors) -> float:
        self.classifier.load(weights, self._scaling)
        return float(self.classifier.confusion(self._validation).trace() / len(self._validation))

    def validation_loss(self, weights: Tensors) -> float:
        self.classifier.load(weights, self._scaling)
        return self.classifier.validation_loss(self._validation)

    @property
    def _validation(self) -> Rows:
        assert self._task.validation, "a strategy that needs a validation set refuses to start without one"
        return self._task.validation

    def _ask_sites(self, weights: Tensors, send: Send) -> np.ndarray:
        record, shape = messages.to_record(weights), (len(self._task.classes),) * 2
        holders = [member for member in self._members.values() if member.held_out and not member.withholds_scores]
        if cohort := send.link.roster.cohort:  # under ε it holds out none
            if not cohort.held_out or len(self._members) < len(cohort.sites):
                return np.zeros(shape, np.int64)
            holders = list(self._members.values())
        requests = [Message(messages.pack(weights=record), member.node_id, messages.EVALUATE) for member in holders]
        form = ReplyForm({messages.ARRAYS: {"confusion": ArrayForm(shape, "int64", low=0, high=2**40)}})

        def check(member: Member, reply: RecordDict) -> str | None:
            rows = messages.tensors_in(reply, messages.ARRAYS)["confusion"].sum()
            return None if rows == member.held_out else "its scores do not cover the rows that it holds out"

        total = send.total(requests, form, check=check)
        return total.arrays[messages.ARRAYS]["confusion"].numpy() if total.sites else np.zeros(shape, np.int64)


def confusion_figures(confusion: np.ndarray) -> Card:
    """Return the accuracies with their ranges, and the class balance."""
    labelled = confusion.sum(1)
    unknown = dict.fromkeys(("accuracy", "accuracy_range", "balanced_accuracy", "balanced_accuracy_range"))
    figures = as_figures(accuracies(labelled, confusion.diagonal())) if labelled.any() else unknown
    return figures | class_balance(labelled)


def per_class(confusion: np.ndarray, classes: Sequence[str]) -> dict[str, dict[str, Any]]:
    def share(part: int, whole: int) -> float | None:
        return float(part / whole) if whole else None

    return {
        name: {"rows": int(rows), "recall": share(right, rows), "precision": share(right, predicted)}
        for name, right, rows, predicted in zip(
            classes, confusion.diagonal(), confusion.sum(1), confusion.sum(0), strict=True
        )
    }


def largest_confusions(shares: np.ndarray, classes: Sequence[str], other: str, limit: int = 10) -> list[dict[str, Any]]:
    """List the largest cells off the diagonal. `other` is the key under which a column's class is named."""
    off_diagonal = np.where(np.eye(len(shares), dtype=bool), 0, shares)
    cells = zip(
        *np.unravel_index(np.argsort(-off_diagonal, axis=None, kind="stable")[:limit], shares.shape), strict=True
    )
    return [
        {"class": classes[row], other: classes[column], "share": float(shares[row, column])}
        for row, column in cells
        if off_diagonal[row, column] >= 0.005
    ]
