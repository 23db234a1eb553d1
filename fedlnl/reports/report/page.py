"""Fill the template."""

from pathlib import Path

import numpy as np

from common.errors import InputError
from common.pages import page_template, write_page
from common.scores.card import class_balance
from fedlnl.reports.report.curves import accuracy_chart, best_round
from fedlnl.reports.report.heat_maps import LEVELS, heat_maps
from fedlnl.reports.report.run_files import RunFiles, read_run
from fedlnl.reports.report.tables import class_rows, coverage_note, main_settings, site_table

_HERE = Path(__file__).parent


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
    return page_template(_HERE / "report.html", _HERE / "report.css").render(
        card=balance | run.summary,
        coverage_note=coverage_note(run.summary),
        duration=_duration,
        summary=run.summary,
        details=details,
        noisy=run.summary["evaluated_on"] == "noisy_holdout",
        best_round=best_round(run.history),
        chart=accuracy_chart(run.history),
        has_matrix=run.transition is not None,
        maps=heat_maps(_matrices(run), run.classes),
        levels=LEVELS,
        classes=class_rows(details["classes"]),
        sites=site_table(details["sites"]),
        settings=main_settings(run.config),
    )


def _matrices(run: RunFiles) -> dict[str, np.ndarray]:
    own = "Matrix given to the method" if run.summary["method"] == "known_transition" else "Learned matrix"
    matrices = {own: run.transition, "True matrix": run.true_transition}
    return {title: matrix for title, matrix in matrices.items() if matrix is not None}


def _duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.1f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"
