"""What a site tells the server before the first round."""

import numpy as np
import torch
from flwr.app import RecordDict

from client.privacy.ledger import Ledger
from client.privacy.masking import public_key
from client.privacy.noisy_sums import sizes
from client.privacy.terms import Terms
from client.privacy.withholding import filled_cells
from client.site import Site
from common.data.histograms import count_between
from common.models.weight_names import weights_digest
from common.protocol import messages
from common.protocol.messages import pack, tensors_in


def introduction(site: Site) -> dict[str, str | int]:
    """Return what follows from the site's bundle, and from none of its data."""
    return {
        "name": site.name,
        "protocol": messages.PROTOCOL_VERSION,
        "version": messages.PACKAGE_VERSION,
        "classes": messages.hash_classes(site.classes),
        "encoding": site.encoding.digest(),
        "frozen_weights": weights_digest(site.frozen_weights),
    }


def hello(site: Site, request: RecordDict) -> RecordDict:
    values = {"fingerprint": site.data.raw.fingerprint(), "rows": len(site.rows), "held_out": site.data.held_out}
    if site.data.review.decisions:
        sample = site.sample
        values |= {"reviews": sample.fingerprint(), "set_aside": len(sample.aside), "trusted": len(sample.trusted)}
    values |= {"withholds_scores": True} if site.data.held_out and not site.shares_scores else {}
    return pack(introduction(site) | values, arrays=site.feature_sums())


def hello_to_cohort(site: Site, terms: Terms) -> RecordDict:
    """A hash would let the server test a guess of the data. So the site compares it itself."""
    fingerprint = "changed" if Ledger(site).has_other_data(terms, site.fingerprint) else "unchanged"
    key = (
        {"key": public_key(site, terms), "shares_noise": site.policy.shares_noise}
        if terms.job.privacy.secure_sums
        else {}
    )
    return pack(introduction(site) | key | {"fingerprint": fingerprint})


def count_cells(site: Site, request: RecordDict) -> RecordDict:
    """Count the training rows of each class, and then those with a value in each column."""
    counts = np.r_[np.bincount(site.rows.labels, minlength=len(site.classes)), filled_cells(site)]
    return pack(arrays={"counts": torch.from_numpy(counts)})


def census(site: Site, request: RecordDict) -> RecordDict:
    aside, trusted = len(site.sample.aside), len(site.sample.trusted)
    values = sizes(len(site.rows) - aside, Terms.of(request).job.train.batch_size)
    values |= {"held_out": site.data.held_out, "set_aside": aside, "trusted": trusted}
    return pack(values, arrays={name: each for name, each in site.feature_sums().items() if name != "squares"})


def feature_squares(site: Site, request: RecordDict) -> RecordDict:
    """Return the sum of squares about all sites' mean."""
    own, mean = site.feature_sums(), tensors_in(request, messages.ARRAYS)["mean"]
    between = own["counts"] * (own["sums"] / own["counts"].clamp_min(1) - mean).square()
    return pack(arrays={"squares": own["squares"] + between})


def count_columns(site: Site, request: RecordDict) -> RecordDict:
    """For each of a column's edges, count the training rows from there to the next. The last has none."""
    asked = tensors_in(request, messages.ARRAYS)
    edges = np.split(asked["edges"].numpy(), asked["ends"].numpy()[:-1])
    counts = [np.r_[count_between(site.rows.column(place), own), 0] for place, own in enumerate(edges)]
    return pack(arrays={"counts": torch.from_numpy(np.concatenate(counts))})
