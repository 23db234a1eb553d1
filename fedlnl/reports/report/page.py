"""Fill the template."""

import math
from pathlib import Path

import numpy as np

from common.errors import InputError
from common.pages import render, write_page
from common.pages.charts import Point, Series
from common.scores.card import class_balance
from fedlnl.reports.report.heat_maps import LEVELS, heat_maps
from fedlnl.reports.report.run_files import Record, RunFiles, read_run
from fedlnl.reports.report.tables import class_rows, coverage_note, main_settings, site_table

_CURVES = {
    "accuracy": "Accuracy",
    "balanced_accuracy": "Balanced accuracy",
    "validation_accuracy": "Accuracy on the server’s validation rows",
}


def write_report(run_folder: Path) -> Path:
    html = _render(read_run(run_folder))
    path = run_folder / "report.html"
    try:
        write_page(path, html)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Check the folder's rights and free space.") from None
    return path


def _render(run: RunFiles) -> str:
    details = run.summary["details"]
    # A summary of an earlier release lacks the class balance.
    balance = class_balance(np.array([each["rows"] for each in details["classes"].values()]))
    curves = [Series(_CURVES[key], _points(run.history, key), place, place) for place, key in enumerate(_CURVES)]
    best = max(curves[0].points, key=lambda point: point.value, default=None)
    return render(
        Path(__file__).with_name("report.html"),
        card=balance | run.summary,
        coverage_note=coverage_note(run.summary),
        duration=_duration,
        summary=run.summary,
        details=details,
        noisy=run.summary["evaluated_on"] == "noisy_holdout",
        best_round=best and best.round,
        curves=[curve for curve in curves if curve.points],
        has_matrix=run.transition is not None,
        maps=heat_maps(_matrices(run), run.classes),
        levels=LEVELS,
        classes=class_rows(details["classes"]),
        sites=site_table(details["sites"]),
        settings=main_settings(run.config),
    )


def _points(history: list[Record], key: str) -> list[Point]:
    scored = (line for line in history if line.get(key) is not None and math.isfinite(line[key]))
    return [Point(100 * line[key], round=line["round"]) for line in scored]


def _matrices(run: RunFiles) -> dict[str, np.ndarray]:
    matrices = {"The method’s matrix": run.transition, "True matrix": run.true_transition}
    return {title: matrix for title, matrix in matrices.items() if matrix is not None}


def _duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.1f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"
