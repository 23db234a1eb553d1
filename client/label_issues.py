"""A site's labels, ranked from the most suspect. The list stays at the site."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from client.site import Site
from common.classifier import Classifier
from common.data.spreadsheet import write_csv
from common.transition import label_posterior

COLUMNS = ("id", "is_label_issue", "label_score", "given_label", "predicted_label")


@dataclass(frozen=True)
class Ranking:
    scores: np.ndarray
    """The chance that each row's given label is true."""
    predicted: np.ndarray
    flagged: np.ndarray

    @property
    def order(self) -> np.ndarray:
        return np.argsort(self.scores, kind="stable")


def rank_labels(site: Site, classifier: Classifier, transition: Tensor | None) -> Ranking:
    """Score by the posterior under the method's matrix, or by the model alone if the method has none."""
    labels = site.rows.labels
    scores, predicted = np.empty(len(labels), np.float32), np.empty(len(labels), np.int64)
    for part, probs in classifier.predict(site.rows.inputs):
        given = torch.from_numpy(labels[part])
        posterior = probs if transition is None else label_posterior(probs, transition, given)
        scores[part] = posterior.gather(1, given[:, None])[:, 0].numpy()
        predicted[part] = probs.argmax(1).numpy()
    return Ranking(scores, predicted, flagged=(scores < 0.5) & (predicted != labels))


def write_label_issues(site: Site, ranking: Ranking) -> None:
    def lines() -> Iterator[Sequence[object]]:
        yield COLUMNS
        for row in ranking.order.tolist():
            given, predicted = site.classes[site.rows.labels[row]], site.classes[ranking.predicted[row]]
            yield str(site.ids[row]), bool(ranking.flagged[row]), f"{ranking.scores[row]:.6g}", given, predicted

    write_csv(site.out / "label_issues.csv", lines())
