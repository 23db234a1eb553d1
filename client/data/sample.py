"""Which of a site's reviewed rows are a random sample, and which a model may learn from."""

import hashlib
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from client.data.site_data import SiteData
from common.data.cache import digest
from common.noise.audit import FEWEST_ROWS, MOST_SET_ASIDE

_FEWEST_CONFIRMED = 0.1


@dataclass(frozen=True)
class Sample:
    """Rows are given by their places in `data`."""

    data: SiteData
    min_rows: int = 1
    """The site's policy."""

    @property
    def fewest(self) -> int:
        return max(FEWEST_ROWS, self.min_rows)

    @cached_property
    def order(self) -> np.ndarray:
        """By a hash of the id alone, so that it holds for any seed and method, and while other rows come and go."""
        digests = (hashlib.blake2b(name.encode(), digest_size=8, person=b"audit").digest() for name in self.data.ids)
        return np.frombuffer(b"".join(digests), ">u8").argsort(kind="stable")

    @cached_property
    def audited(self) -> np.ndarray:
        """The unbroken start of that order which has been reviewed."""
        data = self.data
        if not data.review.decisions:
            return np.zeros(0, int)
        if data.reviewed.all():
            length = len(self.order)
        else:
            length = int(data.reviewed[self.order].argmin())
            # A suspect that happens to follow the last audited row would only be here because it is suspect.
            while length and data.review.queues.get(data.ids[self.order[length - 1]], "audit") != "audit":
                length -= 1
        return self.order[: length if length >= self.fewest else 0]

    @cached_property
    def scoring(self) -> np.ndarray:
        """The start of the audit that the rounds do without, so that it can score the model."""
        needed = np.cumsum(self.audited < self._trainable)
        rows = self.audited[needed <= MOST_SET_ASIDE * self._trainable]
        return rows if len(rows) >= self.min_rows else rows[:0]

    @cached_property
    def trusted(self) -> np.ndarray:
        """Rows that were chosen before their true label was known, in the audit's order, and none that is held out.

        A review that hardly confirms a label lists only the errors that were found, and would teach that all are wrong.
        """
        data = self.data
        if not data.review.decisions:
            return np.zeros(0, int)
        others = self.order[len(self.audited) :]
        others = others[data.reviewed[others]]
        confirmed = (data.raw.labels == data.labels_before_review)[others].sum()
        rows = np.r_[self.audited, others] if confirmed >= _FEWEST_CONFIRMED * len(others) else self.audited
        rows = rows[rows < self._trainable]
        return rows if len(rows) >= self.fewest else rows[:0]

    @cached_property
    def aside(self) -> np.ndarray:
        return self.scoring[self.scoring < self._trainable]

    def set_aside(self) -> SiteData:
        places = np.where(np.arange(len(self.data.ids)) < self._trainable, 0, 2)
        places[self.aside] = 1
        return replace(self.data.take(places.argsort(kind="stable")), set_aside=len(self.aside))

    def withhold(self) -> SiteData:
        """A model that has trained on the reviews agrees with them, and leaves the refit nothing to see.

        Many reviews are worth more in the rounds, where they reach every layer.
        """
        is_few = len(self.trusted) <= MOST_SET_ASIDE * self._trainable
        return replace(self.data, withheld=self.trusted) if is_few else self.data

    def fingerprint(self) -> str:
        return digest(np.flatnonzero(self.data.reviewed).tolist(), len(self.audited))[:8]

    @property
    def _trainable(self) -> int:
        return len(self.data.ids) - self.data.held_out
