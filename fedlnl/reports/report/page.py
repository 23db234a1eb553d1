"""Fill the template."""

import math
from pathlib import Path

import numpy as np

from common.errors import InputError
from common.pages import render, write_page
from common.pages.charts import Point, Series
from common.privacy.guarantee import guarantee_lines
from common.review_wording import review_lines
from common.scores.card import class_balance
from fedlnl.reports.report.heat_maps import LEVELS, heat_maps
from fedlnl.reports.report.tables import class_rows, coverage_note, main_settings, site_table
from fedlnl.reports.run_files import Record, counted_sites, read_config, read_history, read_summary
from server.matrix_file import read_matrix

_MATRICES = ("The method’s matrix", "transition.csv"), ("True matrix", "true_transition.csv")
_CURVES = {
    "accuracy": "Accuracy",
    "balanced_accuracy": "Balanced accuracy",
    "validation_accuracy": "Accuracy on the server’s validation rows",
}


def write_report(run_folder: Path) -> Path:
    html = _render(run_folder)
    path = run_folder / "report.html"
    try:
        write_page(path, html)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Check the folder's rights and free space.") from None
    return path


def _render(folder: Path) -> str:
    summary, history = read_summary(folder), read_history(folder)
    details, names = summary["details"], list(summary["details"]["classes"])
    matrices = {title: read_matrix(folder / file, names) for title, file in _MATRICES if (folder / file).exists()}
    # A summary of an earlier release lacks the class balance.
    balance = class_balance(np.array([each["rows"] for each in details["classes"].values()]))
    best = max(_points(history, "accuracy"), key=lambda point: point.value, default=None)
    return render(
        Path(__file__).with_name("report.html"),
        card=balance | summary,
        coverage_note=coverage_note(summary),
        duration=_duration,
        summary=summary,
        details=details,
        noisy=summary["evaluated_on"] == "noisy_holdout",
        best_round=best and best.round,
        curves=curves_of(history),
        has_matrix=(folder / "transition.csv").exists(),
        maps=heat_maps(matrices, names),
        levels=LEVELS,
        classes=class_rows(details["classes"]),
        sites=site_table(summary),
        privacy_lines=guarantee_lines(summary["privacy"]) if "privacy" in summary else [],
        review_lines=review_lines(summary, sum(site["rows"] for site in counted_sites(summary))),
        settings=main_settings(read_config(folder)),
    )


def curves_of(history: list[Record]) -> list[Series]:
    curves = (Series(_CURVES[key], _points(history, key), place, place) for place, key in enumerate(_CURVES))
    return [curve for curve in curves if curve.points]


def _points(history: list[Record], key: str) -> list[Point]:
    scored = (line for line in history if line.get(key) is not None and math.isfinite(line[key]))
    return [Point(100 * line[key], round=line["round"]) for line in scored]


def _duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.1f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"
