"""A site's rows as the refit sees them."""

from collections.abc import Callable, Iterable
from copy import deepcopy
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from client.review.label_issues import Judgement, sureness_of
from client.review.label_test import LabelTest
from client.review.refit import folds_of
from client.visit import Visit
from common.linear.sums import with_constant
from common.models.last_layer import LastLayer
from common.refit.adjustment import adjusted_logits
from common.refit.result import Refit, label_model_inputs, scaled


class Refitted:
    def __init__(self, visit: Visit, refit: Refit) -> None:
        """It copies the visit's final model, so that the visit can go on to load the judge."""
        self._visit, self._refit, self._layer = visit, refit, LastLayer.of(deepcopy(visit.classifier))

    def weights_before(self) -> dict[str, Tensor]:
        return self._layer.written(self._layer.classifier.weights(), self._refit.layer_before)

    def predictions(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the classes of these rows by a layer that was fitted without each, and by the layer before."""
        site, refit, after, before, done = self._visit.site, self._refit, [], [], 0
        folds = folds_of(site)[rows]
        for inputs in self._layer.inputs(site.data.rows[rows]):
            features, own = with_constant(inputs).float(), folds[done : (done := done + len(inputs))]
            after.append((features @ refit.layers).argmax(2)[own, torch.arange(len(own))])
            before.append((features @ refit.layer_before).argmax(1))
        return torch.cat(after).numpy(), torch.cat(before).numpy()

    def informed(self, judgement: Judgement, judging_logits: Callable[[Visit], Iterable[Tensor]]) -> Judgement:
        """Return the judgement with the label model's chances."""
        data, refit, parts = self._visit.site.data, self._refit, []
        for part, account in LabelTest(self._visit, judging_logits).accounts():
            done = 0
            for inputs in self._layer.inputs(data.rows[part]):
                own = slice(done, done := done + len(inputs))
                given = label_model_inputs(scaled(inputs, refit.centre, refit.scale), torch.from_numpy(account[:, own]))
                chances = adjusted_logits(refit.label_models[-1:], given)[0].softmax(1).numpy()
                labels, logits = data.labels_before_review[part][own], with_constant(inputs).float() @ refit.layers[-1]
                likeliest = np.where(chances.argmax(1) == labels, logits.argmax(1).numpy(), chances.argmax(1))
                parts.append((chances[np.arange(len(labels)), labels], likeliest, sureness_of(logits.numpy())))
        chances, predicted, sureness = map(np.concatenate, zip(*parts, strict=True))
        return replace(judgement, informed_chances=chances, predicted=predicted, sureness=sureness)
