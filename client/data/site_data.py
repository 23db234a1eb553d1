"""A site's rows, ready to train on, with what its reviewers need to know about them."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np

from client.data.labelled import Labelled, Review
from common.data.rows import Rows


@dataclass(frozen=True)
class SiteData:
    raw: Rows
    """With the given labels; a site never sees true ones. Training rows come first, and held-out ones last."""
    ids: Sequence[str]
    held_out: int = 0
    features: Rows | None = None
    """The same rows behind a frozen backbone."""
    source: Path | None = None
    """The table or the folder that the rows came from."""
    review: Review = field(default_factory=lambda: Review({}, 0, 0, 0, {}))
    uncorrected: np.ndarray | None = None
    set_aside: int = 0
    """So many audited rows, just before the held-out ones, stay out of the rounds."""
    withheld: np.ndarray | None = None
    """The places of the rows whose reviews are kept for the refit. In the rounds they count as unreviewed."""
    groups: np.ndarray | None = None
    """A number for each row's `data.group`."""

    @property
    def labels_before_review(self) -> np.ndarray:
        """What shows how labels go wrong. Correcting the suspects removes the evidence, and leaves the other errors."""
        return self.raw.labels if self.uncorrected is None else self.uncorrected

    @cached_property
    def reviewed(self) -> np.ndarray:
        return np.array([name in self.review.decisions for name in self.ids])

    @property
    def rows(self) -> Rows:
        return self.raw if self.features is None else self.features

    @cached_property
    def in_the_rounds(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the labels as the rounds see them, and which of those are reviewed."""
        labels, reviewed = self.raw.labels.copy(), self.reviewed.copy()
        if self.withheld is not None:
            labels[self.withheld], reviewed[self.withheld] = self.labels_before_review[self.withheld], False
        return labels, reviewed

    @property
    def train(self) -> Rows:
        rows = self.rows if self.withheld is None else replace(self.rows, labels=self.in_the_rounds[0])
        return rows[: len(self.raw) - self.held_out - self.set_aside]

    @property
    def holdout(self) -> Rows:
        return self.rows[len(self.raw) - self.held_out :]

    def take(self, order: np.ndarray) -> Self:
        features = None if self.features is None else self.features[order]
        ids, uncorrected = [self.ids[row] for row in order.tolist()], self.labels_before_review[order]
        groups = None if self.groups is None else self.groups[order]
        return replace(self, raw=self.raw[order], ids=ids, features=features, uncorrected=uncorrected, groups=groups)


def hold_out(keys: Sequence[str], share: float) -> np.ndarray:
    """Choose rows by a hash of their id or group, so that a row keeps its side when others come and go.

    With two keys or more, both sides get at least one.
    """
    digests = b"".join(hashlib.blake2b(key.encode(), digest_size=4).digest() for key in keys)
    places = np.frombuffer(digests, ">u4") / 2**32
    if share == 0 or not len(places):
        return np.zeros(len(places), bool)
    return ((places < share) | (places == places.min())) & (places < places.max())


def split_site(labelled: Labelled, share: float) -> SiteData:
    held = hold_out(labelled.groups or labelled.ids, share)
    order = np.argsort(held, kind="stable")
    ids = [labelled.ids[row] for row in order.tolist()]
    rows, uncorrected = labelled.rows[order], labelled.uncorrected[order]
    groups = np.unique(labelled.groups, return_inverse=True)[1][order] if labelled.groups else None
    return SiteData(rows, ids, int(held.sum()), None, labelled.source, labelled.review, uncorrected, groups=groups)
