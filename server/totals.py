"""The one aggregator. It adds replies as they come, and always in the same order, so that runs repeat bit for bit."""

from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from tempfile import TemporaryFile
from typing import Any

import numpy as np
import torch
from flwr.app import Message, RecordDict

from common.protocol.messages import VALUES, Tensors, values_in, view_of
from common.protocol.statistics import ReplyForm, is_mean, weigh

_MOST_BYTES_WAITING = 2**23


@dataclass
class Total:
    """The sites' statistics together: means where their form declares means, and otherwise sums."""

    arrays: dict[str, Tensors]
    """By group."""
    values: dict[str, float]
    sites: dict[str, int]
    """Those that are in it, each with the `rows` of its reply."""


class _Kept:
    """What a form declares of a reply. A large one that is early waits on disk, so that memory stays flat."""

    def __init__(self, reply: RecordDict, form: ReplyForm, is_early: bool) -> None:
        records: Any = reply  # `array_records` would make a cycle, which keeps the reply in memory
        self.values, self._keys = (
            values_in(reply),
            [(group, name) for group, each in form.arrays.items() for name in each],
        )
        self._parts, self._file = [view_of(records[group][name]) for group, name in self._keys], None
        if is_early and sum(part.nbytes for part in self._parts) > _MOST_BYTES_WAITING:
            self._file = TemporaryFile()  # noqa: SIM115
            while self._parts:
                np.save(self._file, self._parts.pop(0))
            self._file.seek(0)

    def arrays(self) -> Iterator[tuple[tuple[str, str], np.ndarray]]:
        with self._file or nullcontext():
            for place, key in enumerate(self._keys):
                yield key, np.load(self._file) if self._file else self._parts[place]


class Aggregator:
    def __init__(self, form: ReplyForm, factors: Mapping[str, tuple[float, float]]) -> None:
        """`factors` has each site's for means and for sums, in the order of adding. Only an early reply is kept."""
        self._form, self._factors, self._order = form, factors, deque(factors)
        self._early: dict[str, _Kept | None] = {}
        self._arrays: dict[tuple[str, str], np.ndarray] = {}
        self._values, self._sites = dict.fromkeys((*form.numbers, *form.counts), 0.0), dict[str, int]()

    def receive(self, site: str, reply: RecordDict | None) -> None:
        """None stands for a site that is left out."""
        self._early[site] = None if reply is None else _Kept(reply, self._form, is_early=site != self._order[0])
        while self._order and self._order[0] in self._early:
            if (kept := self._early.pop(name := self._order.popleft())) is not None:
                self._add(name, kept, *self._factors[name])

    def _add(self, site: str, reply: _Kept, mean_factor: float, sum_factor: float) -> None:
        form, values = self._form, reply.values
        for (group, name), part in reply.arrays():
            factor = mean_factor if is_mean(form.means, group, name) else sum_factor
            part = part if factor == 1 else weigh(part, factor)
            if (total := self._arrays.get((group, name))) is None or total.dtype != part.dtype:
                self._arrays[group, name] = np.array(part if total is None else total + part)
            else:
                total += part
        for name in form.numbers:
            self._values[name] += values[name] * (mean_factor if is_mean(form.means, VALUES, name) else sum_factor)
        for name in form.counts:
            self._values[name] += values[name]
        self._sites[site] = values["rows"] if "rows" in form.counts else 0

    def total(self, asked_rows: int | None = None) -> Total:
        """Sites that weight their own means divide by `asked_rows`. The total is rescaled to the rows that replied."""
        form, arrays, rows = self._form, {group: Tensors() for group in self._form.arrays}, sum(self._sites.values())
        if form.means and asked_rows and not rows:
            return Total(arrays, self._values, self._sites)
        factor = asked_rows / rows if asked_rows and form.means else 1
        for (group, name), values in self._arrays.items():
            values = weigh(values, factor) if factor != 1 and is_mean(form.means, group, name) else values
            dtype = np.dtype(form.arrays[group][name].dtype)  # such as that of batch norm's counter
            arrays[group][name] = torch.from_numpy(values if values.dtype == dtype else np.array(values.round(), dtype))
        means = {name: each * factor for name, each in self._values.items() if is_mean(form.means, VALUES, name)}
        return Total(arrays, self._values | means, self._sites)


def add_up_replies(replies: Mapping[str, Message], form: ReplyForm, cap: float = 1) -> Total:
    """Total single replies, which no site has weighted."""
    rows = {site: values_in(reply.content)["rows"] if "rows" in form.counts else 1 for site, reply in replies.items()}
    aggregator = Aggregator(form, site_factors(rows, cap))
    for site, reply in replies.items():
        aggregator.receive(site, reply.content)
    return aggregator.total()


def site_factors(rows: Mapping[str, int], cap: float) -> dict[str, tuple[float, float]]:
    """Means count by a site's share. Sums count by that share over the one that it would have without the cap."""
    shares, total = zip(rows, site_shares([*rows.values()], cap) if rows else (), strict=True), sum(rows.values())
    return {site: (share, share * total / max(1, rows[site]) if cap < 1 else 1) for site, share in shares}


def site_shares(rows: Sequence[float], cap: float = 1.0) -> np.ndarray:
    """Return N_m / N for each site, none above `cap`. What a capped site loses goes to the others in proportion."""
    sizes = np.array(rows, np.float64)
    if cap * len(sizes) <= 1 or not sizes.any():
        return np.full(len(sizes), 1 / len(sizes))
    capped = np.zeros(len(sizes), bool)
    while True:
        shares = np.where(capped, cap, sizes * (1 - cap * capped.sum()) / max(sizes[~capped].sum(), 1))
        if not (shares > cap).any():
            return shares / shares.sum()
        capped |= shares > cap
