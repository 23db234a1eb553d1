"""A site's noisy sums: its number of rows, and the statistics of `common.privacy.statistics`."""

import math
from collections.abc import Iterator

import numpy as np
import torch
from flwr.app import RecordDict

from client.privacy.budget import Budget
from client.privacy.ledger import Entry
from client.privacy.terms import Terms
from client.refusal import Refusal
from client.site import Site
from common.models.classifier import preprocessing
from common.privacy.noise import honest_sites, with_noise
from common.privacy.statistics import STATISTICS, Asked, column_counts, is_well_formed
from common.protocol import messages
from common.protocol.messages import pack, tensors_in, values_in
from common.protocol.statistics import MOST_ROWS


def units_of(site: Site) -> np.ndarray:
    """Number the unit of each training row from 0: the row itself, or its group."""
    groups = site.data.groups
    return np.arange(len(site.rows)) if groups is None else np.unique(groups[: len(site.rows)], return_inverse=True)[1]


def row_weights(units: np.ndarray) -> np.ndarray:
    """A group's rows share the weight of one row, so that its size needs no bound."""
    return 1 / np.bincount(units)[units]


def noisy_count(site: Site, terms: Terms, request: RecordDict) -> RecordDict:
    """Its noise is never shared, since the site goes on to use the count itself."""
    budget = Budget(site, terms)

    def draw() -> tuple[Entry, RecordDict]:
        entry = budget.for_sum("rows", values_in(request)["share"])
        rows = int(with_noise(np.array(units_of(site).max() + 1.0), entry["multiplier"]).round().clip(1, MOST_ROWS))
        return entry | {"rows": rows}, pack(sizes(rows, terms.job.train.batch_size))

    return budget.answer(request, draw)


def sizes(rows: int, batch_size: int) -> dict[str, int]:
    """The totals of these tell the server's optimiser how uneven the sites are."""
    return {"rows": rows, "squares": rows**2, "batches": rows * math.ceil(rows / batch_size)}


def noisy_sum(site: Site, terms: Terms, request: RecordDict) -> RecordDict:
    budget, values = Budget(site, terms), values_in(request)

    def draw() -> tuple[Entry, RecordDict]:
        entry = budget.for_sum(values["statistic"], values["share"])
        sharing = honest_sites(len(terms.sites), terms.job.privacy.secure_sums and site.policy.shares_noise)
        noisy = with_noise(exact_sum(site, terms, request), entry["multiplier"] / math.sqrt(sharing))
        return entry | {"shared_by": sharing}, pack(arrays={"sum": torch.from_numpy(noisy)})

    return budget.answer(request, draw)


def exact_sum(site: Site, terms: Terms, request: RecordDict) -> np.ndarray:
    asked = {name: each.numpy() for name, each in tensors_in(request, messages.ARRAYS).items()}
    statistic, weights = STATISTICS[values_in(request)["statistic"]], row_weights(units_of(site))
    total, done = np.zeros(()), 0
    first_feature = 0 if statistic is column_counts else len(site.encoding.columns)
    width = np.count_nonzero(asked["scales"]) if "scales" in asked else math.prod(site.rows.shape) - first_feature
    if not is_well_formed(asked, int(width), len(site.classes)):
        raise Refusal("the question's arrays have the wrong shapes")
    with np.errstate(all="ignore"):
        for inputs in _features(site, terms, request, asked) if "scales" in asked else _stored(site, first_feature):
            part = slice(done, done := done + len(inputs))
            total = total + statistic(inputs, site.rows.labels[part], weights[part], asked)
    return total


def _stored(site: Site, first: int) -> Iterator[np.ndarray]:
    return (block.inputs.reshape(len(block), -1)[:, first:].astype(np.float64) for block in site.rows.blocks())


def _features(site: Site, terms: Terms, request: RecordDict, asked: Asked) -> Iterator[np.ndarray]:
    """Yield the model's inputs times their scales, without those whose scale is 0."""
    preprocess, scales = preprocessing(terms.job.model, site.encoding), asked["scales"]
    if scales.shape != (math.prod(preprocess.shape),):
        raise Refusal("the question's arrays have the wrong shapes")
    preprocess.load_state_dict(tensors_in(request, messages.SCALING))
    for block in site.rows.blocks(max(1, 2**21 // len(scales))):
        yield (preprocess(torch.from_numpy(block.inputs)).flatten(1).double().numpy() * scales)[:, scales != 0]
