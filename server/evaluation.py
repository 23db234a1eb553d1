"""Scoring the global model."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from common.classifier import Classifier, Tensors
from common.devices import choose_device
from common.settings import Settings
from server.task import Task


class Evaluator:
    def __init__(self, settings: Settings, task: Task, scaling: Tensors) -> None:
        self._task = task
        self._scaling = scaling
        device = choose_device(settings.device)
        self._classifier = Classifier(settings.model, task.shape, len(task.classes), device, settings.precision)

    def confusion(self, weights: Tensors) -> np.ndarray:
        """Return a (K, K) matrix whose [i, j] counts the test rows of class i that are predicted as j."""
        self._classifier.load(weights, self._scaling)
        return self._classifier.confusion(self._task.test.inputs, self._task.test.labels, len(self._task.classes))

    def scores(self, weights: Tensors) -> dict[str, float]:
        scores = accuracies(self.confusion(weights))
        if validation := self._task.validation:
            confusion = self._classifier.confusion(validation.inputs, validation.labels, len(self._task.classes))
            scores["validation_accuracy"] = accuracies(confusion)["accuracy"]
        return scores


def accuracies(confusion: np.ndarray) -> dict[str, float]:
    """Balanced accuracy is the mean recall of the classes that have rows."""
    rows = confusion.sum(1)
    recalls = confusion.diagonal()[rows > 0] / rows[rows > 0]
    return {"accuracy": float(confusion.trace() / rows.sum()), "balanced_accuracy": float(recalls.mean())}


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
