"""A sweep's charts: one panel for each case, and one colour for each method. The page and the PDF files draw them."""

import io
import math
import statistics
import textwrap
from collections import defaultdict
from collections.abc import Callable
from typing import Any, NamedTuple

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from common.pages.charts import Point, Series
from fedlnl.reports.run_files import read_history
from fedlnl.sweeps.results import Cell, Comparison

MOST_PANELS = 24

_STYLE: dict[Any, Any] = {
    "text.parse_math": False,
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.prop_cycle": matplotlib.rcParamsDefault["axes.prop_cycle"],
    "pdf.fonttype": 42,
}
_COLUMNS = 3
_DASHES = ("-", "--", ":", "-.")


class Chart(NamedTuple):
    title: str
    label: str
    panels: dict[str, list[Series]]
    bars: bool = True

    @property
    def series(self) -> list[Series]:
        return [each for panel in self.panels.values() for each in panel]

    @property
    def longest(self) -> float:
        """The page's bars have no axis, so all panels share one scale."""
        return max(point.value + point.spread for each in self.series for point in each.points) or 1


def sweep_charts(comparison: Comparison) -> dict[str, Chart]:
    """Return the charts by the names of their PDF files."""

    def panels(points: Callable[[Cell], list[Point]]) -> dict[str, list[Series]]:
        return {
            case: [
                Series(method, found, colour=place % 10, dash=place // 10 % 4)
                for place, method in enumerate(comparison.methods)
                if (cell := comparison.cells.get((method, case))) and (found := points(cell))
            ]
            for case in comparison.cases[:MOST_PANELS]
        }

    def bars(metric: str, scale: float) -> dict[str, list[Series]]:
        return panels(lambda cell: [_mean(values, scale)] if (values := cell.values(metric)) else [])

    charts = {
        "curves": Chart("Accuracy by round", "Accuracy, % (mean ± sd)", panels(_curve), bars=False),
        "accuracy": Chart("Accuracy of the last round", "Accuracy, %", bars("accuracy", 100)),
    }
    if comparison.has("transition_error"):
        charts["matrix_error"] = Chart("Error of the matrix", "0 is exact", bars("transition_error", 1))
    return charts


def _curve(cell: Cell) -> list[Point]:
    by_round = defaultdict(list)
    for run in cell.finished:
        for line in read_history(run.folder):
            if line["accuracy"] is not None and math.isfinite(line["accuracy"]):
                by_round[line["round"]].append(line["accuracy"])
    return [_mean(by_round[number], 100, number) for number in sorted(by_round)]


def _mean(values: list[float], scale: float, number: int = 0) -> Point:
    return Point(scale * statistics.fmean(values), scale * statistics.stdev(values) if len(values) > 1 else 0, number)


@matplotlib.rc_context(_STYLE)
def as_pdf(chart: Chart) -> bytes:
    rows, columns = math.ceil(len(chart.panels) / _COLUMNS), min(len(chart.panels), _COLUMNS)
    most, methods = max(map(len, chart.panels.values())), len({each.name for each in chart.series})
    height = rows * (1.1 + 0.2 * most) if chart.bars else rows * 2.8 + 0.2 * math.ceil(methods / 3) / columns
    figure, lines = Figure((0.8 + 3.6 * columns, height), layout="constrained"), {}
    for number, (case, series) in enumerate(chart.panels.items(), 1):
        axes = figure.add_subplot(rows, columns, number)
        axes.set_title(textwrap.fill(case, 44, max_lines=3), fontsize=9)
        for row, (name, points, colour, dash) in enumerate(series):
            mean, sd, rounds = np.transpose(points)
            if chart.bars:
                axes.barh(-row, mean, xerr=sd, color=f"C{colour}")
            else:
                marker = "o" if len(points) == 1 else ""
                (lines[name],) = axes.plot(rounds, mean, _DASHES[dash], color=f"C{colour}", marker=marker, lw=1.4)
                axes.fill_between(rounds, mean - sd, mean + sd, color=f"C{colour}", alpha=0.1, linewidth=0)
        if chart.bars:
            axes.set_yticks(-np.arange(len(series)), [each.name for each in series])
            axes.set(xlabel=chart.label, xlim=(0, None))
        else:
            axes.set(xlabel="Round", ylabel=chart.label)
            axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    if lines:
        figure.legend(lines.values(), lines.keys(), loc="outside lower center", ncols=2 * columns + 1, frameon=False)
    figure.savefig(pdf := io.BytesIO(), format="pdf")
    return pdf.getvalue()
