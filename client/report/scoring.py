"""How the shared model does on a site's rows, and what the site gained over training alone."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from client.report.alone import NoRival
from client.visit import Visit
from common.scores.card import Card, probabilities, score_rows
from common.scores.comparison import compare
from common.scores.tally import ScoreTally
from common.seeds import generator

logger = logging.getLogger("fedlnl.site")

_MOST_LOGITS = 2**24
# More rows would hardly narrow an interval, and each costs a prediction.
_MOST_TRAINING_ROWS, _MOST_COMPARED = 10_000, 3_000
_FEWEST_COMPARED = 10


@dataclass(frozen=True)
class Outputs:
    """The shared model's logits for some of a site's rows."""

    rows: np.ndarray
    """(N,) their places in `site.data.rows`."""
    logits: Tensor
    """(N, K), on the CPU."""
    unseen: bool
    """Whether each row's logits come from a model that did not train on it."""


def sample_rows(visit: Visit, rows: np.ndarray, most: int = _MOST_LOGITS) -> np.ndarray:
    """Return the rows, or a seeded sample if they are over `most` or their logits would take over 64 MB."""
    most = min(most, _MOST_LOGITS // len(visit.site.classes))
    if len(rows) <= most:
        return rows
    return np.sort(generator(visit.job.seed, "scored rows", visit.site.name).choice(rows, most, replace=False))


def shared_outputs(visit: Visit) -> Outputs:
    """Use the held-out rows, or the training rows if the site holds out none."""
    data, trained = visit.site.data, len(visit.site.rows)
    if data.held_out:
        rows = sample_rows(visit, trained + data.set_aside + np.arange(data.held_out))
    else:
        rows = sample_rows(visit, np.arange(trained), _MOST_TRAINING_ROWS)
    logits = torch.cat([logits for _, logits in visit.classifier.outputs(data.rows[rows])])
    return Outputs(rows, logits, unseen=bool(data.held_out))


def score_site(visit: Visit, outputs: Outputs, positive: int | None) -> tuple[Card, ScoreTally]:
    labels, class_count = visit.site.data.rows.labels[outputs.rows], len(visit.site.classes)
    size = max(1, 2**20 // class_count)
    parts = [slice(start, start + size) for start in range(0, len(labels), size)]
    batches = [(labels[part], probabilities(outputs.logits[part])) for part in parts]
    return score_rows(lambda: batches, class_count, positive)


def gain_over_alone(
    visit: Visit, outputs: Outputs, positive: int | None, alone_logits: Callable[[Visit, np.ndarray], Tensor]
) -> dict[str, Any]:
    """Return the compared `scores` and their `rows`, or the `reason` why there are none."""
    if visit.values.get("train_alone") is not True:
        return {"reason": "It is switched off. To switch it on, run the job again with federation.train_alone=true."}
    if len(outputs.rows) < _FEWEST_COMPARED:
        return {"reason": f"A comparison needs at least {_FEWEST_COMPARED} rows to score."}
    chosen = sample_rows(visit, np.arange(len(outputs.rows)), _MOST_COMPARED)
    try:
        alone = alone_logits(visit, outputs.rows[chosen])
    except NoRival as reason:
        return {"reason": str(reason)}
    except Exception:  # a lack of memory here must not cost the site its model and its list
        logger.exception("%s could not train a model alone", visit.site.name)
        return {"reason": "Training alone failed. The log has the details."}
    labels = visit.site.data.rows.labels[outputs.rows[chosen]]
    scores = compare(labels, probabilities(outputs.logits[chosen]), probabilities(alone), positive)
    return {"rows": len(labels), "scores": scores}
