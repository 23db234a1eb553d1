"""The statistics that a step declares: what a reply must hold, and which parts are averaged and which summed.

A site weights its own means by its share of the rows that were asked. So the server only has to add the replies up.
"""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np
from flwr.app import Array, ArrayRecord, RecordDict
from pydantic import TypeAdapter
from torch import Tensor

from common.protocol.messages import ARRAYS, to_array, values_in, view_of

# Far above any trained value, and low enough that products of two stay finite in float32.
LARGEST = 1e15
MOST_ROWS = 10**9
_NPY_HEADER_ALLOWANCE = 1024
_ROUNDING = 1.01


@dataclass(frozen=True)
class ArrayForm:
    shape: tuple[int, ...]
    dtype: str = "float32"
    low: float = -LARGEST
    high: float = LARGEST
    per_row: float | None = None
    """For a tally: the most that its values add up to, for each row of the reply."""

    def fault(self, array: Array) -> str | None:
        if tuple(array.shape) != self.shape:
            return f"has shape {str(tuple(array.shape))[:60]}, not {self.shape}"
        if len(array.data) > math.prod(self.shape) * np.dtype(self.dtype).itemsize + _NPY_HEADER_ALLOWANCE:
            return f"is not {self.dtype} of shape {self.shape}"
        try:
            values = view_of(array)
        except Exception:  # NumPy's parser fails in many ways on bytes that are not an array
            return "cannot be decoded"
        if not isinstance(values, np.ndarray) or values.shape != self.shape or values.dtype != self.dtype:
            return f"is not {self.dtype} of shape {self.shape}"
        low, high = values.min(), values.max()
        if not (np.isfinite(low) and np.isfinite(high)):
            return "holds NaN or infinity"
        return None if self.low <= low and high <= self.high else f"has values outside {self.low:g} to {self.high:g}"

    def weighted(self, share: float) -> "ArrayForm":
        limits = weigh(np.array([self.low, self.high], self.dtype if "float" in self.dtype else None), share)
        return ArrayForm(self.shape, limits.dtype.name, *limits.tolist())


@dataclass(frozen=True)
class ReplyForm:
    arrays: Mapping[str, Mapping[str, ArrayForm]] = field(default_factory=dict)
    """For each group of arrays, exactly the names that it must hold."""
    numbers: tuple[str, ...] = ()
    """Single values that must be finite numbers."""
    counts: tuple[str, ...] = ()
    """Single values that count some of the site's rows."""
    means: tuple[str, ...] = ()
    """What a total averages by `rows`, such as "weights", "arrays/concentration" or "values/loss". It sums all else."""

    def to_json(self) -> str:
        return json.dumps(asdict(self))

    @staticmethod
    def from_json(text: str) -> "ReplyForm":
        return TypeAdapter(ReplyForm).validate_python(json.loads(text))

    def fault(self, content: RecordDict, site_rows: int) -> str | None:
        """Say what is wrong with a reply, if anything. `site_rows` is what the site declared when it joined."""
        for group, forms in self.arrays.items():
            record = content.get(group)
            if not isinstance(record, ArrayRecord) or set(record) != set(forms):
                return f"its {group} do not have the expected names"
            for name, form in forms.items():
                if fault := form.fault(record[name]):
                    return f'"{name}" in its {group} {fault}'
        values = values_in(content)
        for name in self.numbers:
            if type(values.get(name)) not in (int, float) or not abs(values[name]) <= LARGEST:
                return f"its {name} is missing, NaN or infinite"
        for name in self.counts:
            if type(values.get(name)) is not int or not 0 <= values[name] <= site_rows:
                return f"its count of {name} is not between 0 and the {site_rows:,} rows that it declared"
        rows = values["rows"] if "rows" in self.counts else site_rows
        for group, forms in self.arrays.items():
            tallies: Any = content.get(group)
            for name, form in forms.items():
                if form.per_row and view_of(tallies[name]).sum(dtype=float) > _ROUNDING * form.per_row * rows:
                    return f'"{name}" in its {group} counts more rows than it has'
        return None

    def weighted(self, share: float) -> "ReplyForm":
        """Return the form of a reply whose site has weighted its means."""
        arrays = {group: dict(forms) for group, forms in self.arrays.items()}
        for group, forms in arrays.items():
            forms |= {name: form.weighted(share) for name, form in forms.items() if is_mean(self.means, group, name)}
        return replace(self, arrays=arrays)


def is_mean(means: Sequence[str], group: str, name: str) -> bool:
    return group in means or f"{group}/{name}" in means


def weigh(values: np.ndarray, factor: float) -> np.ndarray:
    """NumPy, because PyTorch's last digits can depend on its threads. Integers become float64."""
    return np.asarray(values * (values.dtype.type(factor) if values.dtype.kind == "f" else np.float64(factor)))


def noisy_sum_form(shape: tuple[int, ...]) -> ReplyForm:
    """The server asks with this form, and a site refuses any other."""
    return ReplyForm({ARRAYS: {"sum": ArrayForm(shape, "float64")}})


def weigh_means(reply: RecordDict, means: Sequence[str], asked_rows: int) -> float:
    """Prepare a reply that will be added to others, and return the site's share."""
    share: float = values_in(reply)["rows"] / asked_rows
    for group, record in list(reply.items()):
        own: Any = record
        names = [name for name in own if is_mean(means, group, name)]
        if isinstance(record, ArrayRecord):  # a new record, as a trainer may send one that it was sent
            reply[group] = ArrayRecord({**own, **{name: to_array(weigh(view_of(own[name]), share)) for name in names}})
        else:
            own.update({name: own[name] * share for name in names})
    return share


def forms_of_weights(weights: Mapping[str, Tensor]) -> dict[str, ArrayForm]:
    return {
        name: ArrayForm(
            tuple(tensor.shape),
            str(tensor.dtype).removeprefix("torch."),
            low=0 if name.endswith("running_var") else -LARGEST,
        )
        for name, tensor in weights.items()
    }
