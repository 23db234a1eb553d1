"""A sweep's charts: one panel for each case, and one colour for each method."""

import json
import math
import textwrap
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from common.files import read_text
from fedlnl.sweeps.results import Cell, Comparison

STYLE: dict[Any, Any] = {
    "text.parse_math": False,
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "pdf.fonttype": 42,
}
MOST_PANELS = 24

_COLUMNS = 3
_DASHES = ("-", "--", ":", "-.")


def accuracy_curves(comparison: Comparison) -> Figure:
    figure, lines = _figure(comparison, 2.8, legend_rows=math.ceil(len(comparison.methods) / 3)), {}
    for axes, cells in _panels(figure, comparison):
        for place, method, cell in cells:
            rounds, mean, sd = _curve(cell)
            colour, marker = _colour(place), "o" if len(rounds) == 1 else ""
            (lines[method],) = axes.plot(
                rounds, mean, _DASHES[place // 10 % 4], color=colour, marker=marker, linewidth=1.4
            )
            axes.fill_between(rounds, mean - sd, mean + sd, color=colour, alpha=0.1, linewidth=0)
        axes.set(xlabel="Round", ylabel="Accuracy, % (mean ± sd)")
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    if lines:
        columns = 2 * min(len(comparison.cases), _COLUMNS) + 1
        figure.legend(lines.values(), lines.keys(), loc="outside lower center", ncols=columns, frameon=False)
    return figure


def bars(comparison: Comparison, metric: str, label: str, scale: float = 1) -> Figure:
    most = max(
        sum(bool(cell.values(metric)) for (_, at), cell in comparison.cells.items() if at == case)
        for case in comparison.cases
    )
    figure = _figure(comparison, 1.1 + 0.2 * most)
    for axes, cells in _panels(figure, comparison):
        scored = [(place, method, cell) for place, method, cell in cells if cell.values(metric)]
        for row, (place, _, cell) in enumerate(scored):
            axes.barh(-row, scale * (cell.mean(metric) or 0), xerr=scale * (cell.sd(metric) or 0), color=_colour(place))
        axes.set_yticks(-np.arange(len(scored)), [method for _, method, _ in scored])
        axes.set(xlabel=label, xlim=(0, None))
    return figure


def _figure(comparison: Comparison, panel_height: float, legend_rows: int = 0) -> Figure:
    rows, columns = _shape(comparison)
    return Figure((0.8 + 3.6 * columns, panel_height * rows + 0.2 * legend_rows / columns), layout="constrained")


def _shape(comparison: Comparison) -> tuple[int, int]:
    panels = min(len(comparison.cases), MOST_PANELS)
    return math.ceil(panels / _COLUMNS), min(panels, _COLUMNS)


def _panels(figure: Figure, comparison: Comparison) -> Iterator[tuple[Axes, list[tuple[int, str, Cell]]]]:
    for number, case in enumerate(comparison.cases[:MOST_PANELS], 1):
        axes = figure.add_subplot(*_shape(comparison), number)
        axes.set_title(textwrap.fill(case, 44, max_lines=3), fontsize=9)
        cells = (
            (place, method, comparison.cells.get((method, case))) for place, method in enumerate(comparison.methods)
        )
        yield axes, [(place, method, cell) for place, method, cell in cells if cell and cell.finished]


def _colour(place: int) -> tuple[float, float, float, float]:
    return matplotlib.colormaps["tab10"](place % 10)


def _curve(cell: Cell) -> tuple[list[int], np.ndarray, np.ndarray]:
    by_round = defaultdict(list)
    for run in cell.finished:
        for line in map(json.loads, read_text(run.folder / "metrics.jsonl").splitlines()):
            if line["accuracy"] is not None:
                by_round[line["round"]].append(100 * line["accuracy"])
    rounds = sorted(by_round)
    spreads = [np.std(by_round[number], ddof=min(1, len(by_round[number]) - 1)) for number in rounds]
    return rounds, np.array([np.mean(by_round[number]) for number in rounds]), np.array(spreads)
