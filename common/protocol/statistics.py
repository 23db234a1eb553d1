"""What a reply must look like. Whatever differs is left out of the round."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
from flwr.app import Array, ArrayRecord, RecordDict
from torch import Tensor

from common.protocol.messages import values_in, view_of

# Far above any trained value, and low enough that products of two stay finite in float32.
LARGEST = 1e15
_NPY_HEADER_ALLOWANCE = 1024


@dataclass(frozen=True)
class ArrayForm:
    shape: tuple[int, ...]
    dtype: str = "float32"
    low: float = -LARGEST
    high: float = LARGEST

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


@dataclass(frozen=True)
class ReplyForm:
    arrays: Mapping[str, Mapping[str, ArrayForm]] = field(default_factory=dict)
    """For each group of arrays, exactly the names that it must hold."""
    numbers: tuple[str, ...] = ()
    """Single values that must be finite numbers."""
    counts: tuple[str, ...] = ()
    """Single values that count some of the site's rows."""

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
        return None


def forms_of_weights(weights: Mapping[str, Tensor]) -> dict[str, ArrayForm]:
    return {
        name: ArrayForm(
            tuple(tensor.shape),
            str(tensor.dtype).removeprefix("torch."),
            low=0 if name.endswith("running_var") else -LARGEST,
        )
        for name, tensor in weights.items()
    }
