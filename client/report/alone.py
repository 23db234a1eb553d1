"""The model that a site would have without the federation: the run's architecture and optimiser, on its rows only."""

import math
import time
from collections.abc import Callable
from dataclasses import replace
from itertools import islice

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from client.batches import Batch
from client.training import Descent, Shuffler
from client.visit import Visit
from common.devices import seeded
from common.models.classifier import WORST_LOSS, Classifier, starting_from
from common.protocol.messages import FIRST_WEIGHTS, SCALING, tensors_in
from common.seeds import derive_seed, generator

_FOLDS = 5
_ROWS_FOR_EACH_VALIDATION_ROW, _MOST_VALIDATION_ROWS = 7, 1_000
_FEWEST_ROWS = 10
# The validation loss is checked after each epoch, within these numbers of steps.
_FEWEST_STEPS, _MOST_STEPS = 10, 200
_PATIENCE, _MOST_CHECKS = 5, 50
_LEAST_PROGRESS = 1e-4


class NoRival(Exception):
    """Why a site has no fair model of its own. The text goes into its report."""


def check_enough_rows(visit: Visit) -> None:
    if len(visit.site.rows) < _FEWEST_ROWS:
        raise NoRival(f"With under {_FEWEST_ROWS} rows to train on, this site could not have trained a model alone.")


def deadline_check(visit: Visit) -> Callable[[], None]:
    """Return what gives up once the time is over, since a model that is cut short would flatter the shared one."""
    deadline = time.monotonic() + (visit.values.get("alone_seconds") or math.inf)

    def check() -> None:
        if time.monotonic() > deadline:
            raise NoRival("Training alone took too long. To allow it any time, set federation.train_alone=true.")

    return check


def alone_logits(visit: Visit, rows: np.ndarray) -> Tensor:
    """Return logits for these places in `site.data.rows`, each from a model that did not train on the row.

    Held-out rows need one model. Training rows are left out in turns, a fifth of all at most.
    """
    site, job, first = visit.site, visit.job, tensors_in(visit.content, FIRST_WEIGHTS)
    check_enough_rows(visit)
    if job.model.pretrained and not site.encoding.frozen and not first:
        raise NoRival("The run started from an earlier one, so the site lacks the pretrained weights to start from.")
    check_time = deadline_check(visit)
    random, trained = generator(job.seed, "alone", site.name), np.arange(len(site.rows))
    folds = max(1, math.ceil(_FOLDS * np.isin(rows, trained).sum() / len(trained)))
    order, logits = _by_class(site.data.rows.labels[rows], random), torch.empty(len(rows), len(site.classes))
    with seeded(derive_seed(job.seed, "alone", site.name), site.device):
        # Not the visit's classifier, which holds the shared model and serves the process's other sites too.
        classifier = Classifier(job.model, site.encoding, len(site.classes), site.device, job.precision)
        start = starting_from(classifier.weights(), first)
        own_visit = replace(visit, classifier=classifier, values={"lr": job.train.lr}, state={})
        for fold in (order[number::folds] for number in range(folds)):
            classifier.load(start, tensors_in(visit.content, SCALING))
            _fit(own_visit, np.setdiff1d(trained, rows[fold]), random, check_time)
            logits[fold] = torch.cat([each for _, each in classifier.outputs(site.data.rows[rows[fold]])])
    return logits


def _by_class(labels: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Shuffle within each class, so that every nth row makes a sample with its share of a rare class."""
    return np.lexsort((random.random(len(labels)), labels))


def _fit(visit: Visit, rows: np.ndarray, random: np.random.Generator, check_time: Callable[[], None]) -> None:
    """Leave the visit's classifier with the weights that did best on validation rows, set aside from `rows`."""
    site, train, classifier = visit.site, visit.job.train, visit.classifier
    stride = max(_ROWS_FOR_EACH_VALIDATION_ROW, len(rows) // _MOST_VALIDATION_ROWS)
    aside = rows[_by_class(site.rows.labels[rows], random)[stride // 2 :: stride]]
    validation, source = site.rows[aside], site.source.only(torch.from_numpy(np.setdiff1d(rows, aside)))

    def batch_loss(batch: Batch) -> Tensor:
        check_time()
        return cross_entropy(classifier.logits(batch.inputs), batch.labels)

    steps = min(max(math.ceil(len(source.labels) / train.batch_size), _FEWEST_STEPS), _MOST_STEPS)
    # As many steps as a site takes in the federation, if it is in every round.
    allowed = visit.envelope.round * train.epochs * math.ceil(len(site.rows) / train.batch_size)
    descent, batches = Descent(visit), Shuffler(visit).endless(source)
    best, least, best_check = None, WORST_LOSS, 0  # which is also the loss of a model that has diverged
    for check in range(min(math.ceil(allowed / steps), _MOST_CHECKS)):
        descent.run(islice(batches, steps), batch_loss)
        if (loss := classifier.validation_loss(validation)) < least - _LEAST_PROGRESS:
            best, least, best_check = classifier.weights(), loss, check
        elif check - best_check >= _PATIENCE:
            break
    if best is None:
        raise NoRival("Training alone diverged. A lower train.lr may help.")
    classifier.network.load_state_dict(best)
