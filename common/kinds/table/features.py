"""From a table's compact rows, with one number for each column, to a network's inputs."""

from collections.abc import Sequence
from itertools import accumulate

import numpy as np
import torch
from torch import Tensor, nn

from common.data.encoding import DAY, Column
from common.data.histograms import MOST_DEVIATIONS, PIECES
from common.kinds.base import Preprocessing

_MOST_PIECES, _HINGES = 512, 256
_FIRST_DAY = np.datetime64("1901-01-01")
"""From here to 2099, the months repeat every four years."""


class Calendar(nn.Module):
    """A date's weekday and month, one-hot, and its time of day as waves of 24, 12 and 8 hours. Zeros if it is missing.

    The waves are zero at midnight, so a column without times adds nothing with them.
    """

    WIDTH = 7 + 12 + 2 * 3
    by_day: Tensor
    waves: Tensor

    def __init__(self) -> None:
        super().__init__()
        days = _FIRST_DAY + np.arange(7 * 1461)
        weekdays, months = days.astype(int) % 7, days.astype("datetime64[M]").astype(int) % 12
        self.register_buffer("by_day", torch.tensor(np.c_[weekdays, 7 + months]), persistent=False)
        self.register_buffer("waves", torch.arange(1, 4), persistent=False)
        # A whole number of cycles, long before any date, so that no remainder below is of a negative number.
        self._start = (int(_FIRST_DAY.astype(int)) - 100 * len(days)) * DAY

    def forward(self, dates: Tensor) -> Tensor:
        known = dates == dates
        seconds = dates.where(known, torch.zeros_like(dates)).long() - self._start
        places = self.by_day[seconds // DAY % len(self.by_day)]
        one_hot = (places[..., None] == torch.arange(7 + 12, device=dates.device)).float().sum(2)
        angles = ((seconds % DAY)[..., None] * self.waves).float() * (2 * torch.pi / DAY)
        return (torch.cat([one_hot, angles.sin(), angles.cos() - 1], 2) * known[..., None].float()).flatten(1)


class TableFeatures(Preprocessing):
    """Standardised numbers, a flag for each missing number, and one-hot categories, as format version 1 has them.

    A date is such a number, for its trend, and has its place in the calendar too.
    """

    mean: Tensor
    std: Tensor
    numbers: Tensor
    categories: Tensor
    offsets: Tensor
    dates: Tensor

    def __init__(self, columns: Sequence[Column]) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(len(columns)))
        self.register_buffer("std", torch.ones(len(columns)))
        sizes = {
            place: len(column.categories) + 2 for place, column in enumerate(columns) if column.categories is not None
        }
        numbers = [place for place in range(len(columns)) if place not in sizes]
        self.one_hot_width = sum(sizes.values())
        dates = [place for place, column in enumerate(columns) if column.is_date]
        self.calendar = Calendar() if dates else None
        self.widths = [2 * len(numbers) + self.one_hot_width + Calendar.WIDTH * len(dates)]
        self.shape = (sum(self.widths),)
        offsets = [0, *accumulate(sizes.values())][:-1]
        for name, places in {"numbers": numbers, "categories": [*sizes], "offsets": offsets, "dates": dates}.items():
            self.register_buffer(name, torch.tensor(places, dtype=torch.int64), persistent=False)

    def forward(self, rows: Tensor) -> Tensor:
        parts = []
        if len(self.numbers):
            values = self.scaled(rows).index_select(1, self.numbers)
            missing = values.isnan()
            parts += [values.masked_fill(missing, 0), missing.float()]
        if len(self.categories):
            places = rows.index_select(1, self.categories).long() + self.offsets
            parts.append(rows.new_zeros(rows.shape[0], self.one_hot_width, dtype=torch.float32).scatter(1, places, 1.0))
        if self.calendar:
            parts.append(self.calendar(rows.index_select(1, self.dates)))
        return torch.cat(parts, 1)

    def scaled(self, rows: Tensor) -> Tensor:
        return ((rows.float() - self.mean) / self.std).clamp(-100, 100)


class RobustFeatures(TableFeatures):
    """`mean` and `std` hold a median and a median distance. Far values are drawn in, by their logarithm."""

    offset: Tensor
    knots: Tensor

    def __init__(self, columns: Sequence[Column]) -> None:
        super().__init__(columns)
        self.register_buffer("offset", torch.zeros(len(columns)))
        self.register_buffer("knots", torch.zeros(len(columns), PIECES + 1))
        self.double()  # float32 cannot tell one second from the next in a timestamp

    def scaled(self, rows: Tensor) -> Tensor:
        deviations = ((rows - self.mean) / self.std).float()
        return (2 * (deviations / 2).asinh()).clamp(-MOST_DEVIATIONS, MOST_DEVIATIONS) - self.offset.float()


class SplineFeatures(RobustFeatures):
    """Adds a ramp between each number's neighbouring quantiles, and hinges on pairs of columns.

    So a linear model of these can bend with one column, and let two interact.
    """

    hinge_inputs: Tensor
    hinge_weights: Tensor

    def __init__(self, columns: Sequence[Column]) -> None:
        super().__init__(columns)
        numbers = len(self.numbers)
        self._pieces = next((each for each in (PIECES, 6, 2) if 0 < each * numbers <= _MOST_PIECES), 0)
        # Multiples of square roots spread as evenly as random draws, and are the same in every version of a library.
        draws = torch.arange(1.0, _HINGES + 1).double() * torch.tensor([[2], [3], [5], [7]]).double().sqrt() % 1
        inputs, angles = (draws[:2] * (self.widths[0] - numbers)).long(), 2 * torch.pi * draws[2]
        weights = torch.stack([angles.cos(), angles.sin(), 2 * draws[3] - 1]).float()
        self.register_buffer("hinge_inputs", inputs + numbers * (inputs >= numbers), persistent=False)  # not the flags
        self.register_buffer("hinge_weights", weights, persistent=False)
        self.widths += [self._pieces * numbers, _HINGES]
        self.shape = (sum(self.widths),)

    def forward(self, rows: Tensor) -> Tensor:
        parts = [plain := super().forward(rows)]
        if self._pieces:
            values, knots = rows.index_select(1, self.numbers), self.knots[self.numbers, :: PIECES // self._pieces]
            values, lengths = values.where(values == values, self.mean[self.numbers]), knots[:, 1:] - knots[:, :-1]
            ramps = (values[:, :, None] - knots[:, :-1]) / lengths.where(lengths > 0, torch.inf)
            parts.append(ramps.float().clamp(0, 1).flatten(1))
        first, second = (plain.index_select(1, each) for each in self.hinge_inputs)
        weights = self.hinge_weights
        return torch.cat([*parts, (first * weights[0] + second * weights[1] + weights[2]).relu()], 1)
