"""The server's questions under ε. Each spends a share of the job's budget, and the sites work out the noise."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import torch
from flwr.app import Message

from common.privacy.accounting import multiplier_of_share
from common.privacy.noise import honest_sites
from common.privacy.statistics import LENGTHS, Statistic, length_counts, row_sum
from common.protocol import messages
from common.protocol.messages import ARRAYS, pack, to_record
from common.protocol.statistics import noisy_sum_form
from server.send import Send

_DEVIATIONS_OF_AN_EMPTY_BIN = 4.0
"""Noise alone reaches this in one bin of 30,000."""
_SHARE_OF_A_LENGTH = 1 / 7
_SITES_AT_ONCE = 20


class Location(NamedTuple):
    centre: np.ndarray
    radius: float
    """The rows' usual distance from it."""
    is_clear: bool
    """Whether the rows stood out from the noise."""


@dataclass(frozen=True)
class NoisySums:
    send: Send
    always: dict[str, np.ndarray] = field(default_factory=dict)
    """What goes with every question. With `scales`, they are about the model's inputs, and else about stored rows."""

    def ask(
        self, statistic: Statistic, share: float, shape: tuple[int, ...], **arrays: np.ndarray | float
    ) -> np.ndarray:
        record = to_record({name: torch.from_numpy(np.array(each)) for name, each in (self.always | arrays).items()})
        values, members = {"statistic": statistic.__name__, "share": share}, self.send.link.roster.members.values()
        requests = [Message(pack(values, arrays=record), member.node_id, messages.NOISY_SUM) for member in members]
        form = noisy_sum_form(shape)
        return self.send.total(requests, form, at_once=_SITES_AT_ONCE).arrays[ARRAYS]["sum"].numpy()

    def noise(self, share: float) -> float:
        """Return the standard deviation in each value of a total."""
        privacy, members = self.send.link.job.privacy, self.send.link.roster.members.values()
        assert privacy.epsilon
        parts = math.fsum(1 / honest_sites(len(members), each.shares_noise) for each in members)
        return multiplier_of_share(privacy.epsilon, privacy.delta, share) * math.sqrt(parts)

    def filled_bins(self, counts: np.ndarray, share: float) -> np.ndarray:
        return np.where(counts > _DEVIATIONS_OF_AN_EMPTY_BIN * self.noise(share), counts, 0)

    def locate(self, width: int, rows: int, share: float) -> Location:
        """Find how long the rows are, then their mean with the longest clipped, and then how far they lie from it."""
        length, is_clear = self._length(np.zeros(width), 0.9, _SHARE_OF_A_LENGTH * share)
        total = self.ask(row_sum, (1 - 2 * _SHARE_OF_A_LENGTH) * share, (width,), centre=np.zeros(width), radius=length)
        radius, is_still_clear = self._length(centre := total * length / rows, 0.5, _SHARE_OF_A_LENGTH * share)
        return Location(centre, radius, is_clear and is_still_clear)

    def _length(self, centre: np.ndarray, quantile: float, share: float) -> tuple[float, bool]:
        counts = self.ask(length_counts, share, LENGTHS.shape, centre=centre)[:-1]
        filled = self.filled_bins(counts, share)
        below = np.r_[0, (filled if filled.any() else counts == counts.max()).cumsum()]
        place = int(below.searchsorted(wanted := quantile * below[-1])) - 1
        part = (wanted - below[place]) / (below[place + 1] - below[place])
        return float(LENGTHS[place] ** (1 - part) * LENGTHS[place + 1] ** part), bool(filled.any())
