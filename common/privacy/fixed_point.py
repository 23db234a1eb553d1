"""A reply as whole numbers modulo a power of two, in which masks cancel exactly, in any order."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from flwr.app import ArrayRecord, RecordDict

from common.protocol.messages import VALUES, WEIGHTS, pack, to_array, view_of
from common.protocol.statistics import LARGEST, ArrayForm, ReplyForm, is_mean

_USED = 15 / 16
"""Of a ring's range. The rest is for rounding."""


@dataclass(frozen=True)
class Ring:
    name: str
    bits: int
    fraction_bits: int

    @property
    def limit(self) -> float:
        """Of a total's size."""
        return _USED * 2.0 ** (self.bits - 1 - self.fraction_bits)

    @property
    def word_bytes(self) -> int:
        return self.bits // 8

    def zeros(self, count: int) -> np.ndarray:
        return np.zeros(count, f"<i{self.word_bytes}")

    def encode(self, values: np.ndarray) -> np.ndarray:
        return np.rint(values * 2.0**self.fraction_bits)

    def decode(self, words: np.ndarray, dtype: str) -> np.ndarray:
        return np.multiply(words, 2.0**-self.fraction_bits, dtype=dtype)

    def from_bytes(self, content: Any) -> np.ndarray:
        """NumPy's sums of these words wrap around, which is the ring's addition."""
        return np.frombuffer(content, f"<i{self.word_bytes}")

    def to_bytes(self, words: np.ndarray) -> np.ndarray:
        return words.view(np.uint8)


class WideRing(Ring):
    """Its words are Python's integers, which are reduced when they are written or decoded."""

    def zeros(self, count: int) -> np.ndarray:
        return np.zeros(count, object)

    def encode(self, values: np.ndarray) -> np.ndarray:
        return np.array([round(math.ldexp(each, self.fraction_bits)) for each in values.tolist()], object)

    def decode(self, words: np.ndarray, dtype: str) -> np.ndarray:
        half = 1 << (self.bits - 1)
        return (((words + half) % (2 * half) - half) / (1 << self.fraction_bits)).astype(dtype)

    def from_bytes(self, content: Any) -> np.ndarray:
        rows = np.frombuffer(content, np.uint8).reshape(-1, self.word_bytes)
        return np.array([int.from_bytes(row.tobytes(), "little") for row in rows], object)

    def to_bytes(self, words: np.ndarray) -> np.ndarray:
        reduced = (words % (1 << self.bits)).tolist()
        return np.frombuffer(b"".join(word.to_bytes(self.word_bytes, "little") for word in reduced), np.uint8)


NARROW, USUAL, WIDE = Ring("narrow", 32, 24), Ring("usual", 64, 28), WideRing("wide", 512, 180)
"""For a model's matrices, which then take no more room than as floats; for other arrays; and for single values and a
table's raw numbers, which may have any size."""

Words = dict[Ring, np.ndarray]


class OutOfRange(ValueError):
    """The total could wrap around."""


class MasksRemain(ValueError):
    """The sites did not mask with the same keys."""


class _Part(NamedTuple):
    group: str
    name: str
    form: ArrayForm
    ring: Ring
    place: slice


class Layout:
    """Where each declared statistic lies. Each ring starts with a 1 from every site, by which a total is checked."""

    def __init__(self, form: ReplyForm, sites: int) -> None:
        self._form, self._sites, self._parts = form, sites, list[_Part]()
        self.sizes: dict[Ring, int] = {}
        for group, name, each, ring in _with_rings(form):
            start = self.sizes.get(ring, 1)
            self.sizes[ring] = start + math.prod(each.shape)
            self._parts.append(_Part(group, name, each, ring, slice(start, self.sizes[ring])))

    def zeros(self) -> Words:
        return {ring: ring.zeros(size) for ring, size in self.sizes.items()}

    def encode(self, reply: RecordDict, share: float) -> Words:
        """The reply's means are weighted by `share`, and may fill so much of the range. Sums get an even part of it."""
        words = self.zeros()
        for each in words.values():
            each[0] = 1
        for group, name, _, ring, place in self._parts:
            record: Any = reply[group]
            values = (np.array(float(record[name])) if group == VALUES else view_of(record[name])).reshape(-1)
            part = share if is_mean(self._form.means, group, name) else 1 / self._sites
            if not max(-float(values.min(initial=0)), float(values.max(initial=0))) <= part * ring.limit:
                raise OutOfRange(f'"{name}" in its {group} has values outside the ±{ring.limit:.3g} that can be summed')
            words[ring][place] = ring.encode(values)
        return words

    def decode(self, total: Words) -> RecordDict:
        """Return the total as one reply, in which the means of whole numbers are float64."""
        if any(ring.from_bytes(ring.to_bytes(words[:1]))[0] != self._sites for ring, words in total.items()):
            raise MasksRemain
        reply = pack(None, **{group: ArrayRecord() for group in self._form.arrays})
        for group, name, form, ring, place in self._parts:
            record: Any = reply[group]
            values = ring.decode(total[ring][place], "float32" if ring == NARROW else "float64").reshape(form.shape)
            if group == VALUES:
                record[name] = round(float(values)) if name in self._form.counts else float(values)
            else:
                is_fraction = "float" not in form.dtype and is_mean(self._form.means, group, name)
                record[name] = to_array(values if is_fraction else values.astype(form.dtype, copy=False))
        return reply

    def wire_form(self, group: str) -> ReplyForm:
        sizes = {ring.name: (size * ring.word_bytes,) for ring, size in self.sizes.items()}
        return ReplyForm({group: {name: ArrayForm(shape, "uint8") for name, shape in sizes.items()}})


def to_wire(words: Words) -> ArrayRecord:
    return ArrayRecord({ring.name: to_array(ring.to_bytes(each)) for ring, each in words.items()})


def add_from_wire(total: Words, record: Any) -> None:
    for ring, words in total.items():
        words += ring.from_bytes(view_of(record[ring.name]))


def _with_rings(form: ReplyForm) -> Iterator[tuple[str, str, ArrayForm, Ring]]:
    for group, forms in form.arrays.items():
        for name, each in forms.items():
            is_matrix = group == WEIGHTS and len(each.shape) > 1 and each.dtype == "float32"
            yield group, name, each, NARROW if is_matrix else WIDE if each.high > LARGEST else USUAL
    for name in (*form.numbers, *form.counts):
        yield VALUES, name, ArrayForm((), "float64"), WIDE
