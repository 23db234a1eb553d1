"""Fill the template, and inline its style."""

import base64
import hashlib
from pathlib import Path

import numpy as np
from jinja2 import Environment, FileSystemLoader

from common.errors import InputError, count, listing
from common.files import replacing
from fedlnl.reports.report.curves import accuracy_chart, best_round
from fedlnl.reports.report.heat_maps import LEVELS, heat_maps
from fedlnl.reports.report.run_files import RunFiles, read_run
from fedlnl.reports.report.tables import class_rows, main_settings, site_table

_HERE = Path(__file__).parent
_UNKNOWN = "–"


def write_report(run_folder: Path) -> Path:
    html = _render(read_run(run_folder))
    path = run_folder / "report.html"
    try:
        with replacing(path, durable=False) as scratch:
            scratch.write_bytes(html.encode(errors="replace"))
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Check the folder's rights and free space.") from None
    return path


def _render(run: RunFiles) -> str:
    environment = Environment(loader=FileSystemLoader(_HERE), autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.filters.update(
        percent=_percent, number=_number, duration=_duration, counted=count, listing=listing, known=_known
    )
    style = (_HERE / "report.css").read_text(encoding="utf-8")
    details = run.summary["details"]
    return environment.get_template("report.html").render(
        style=style,
        style_digest=base64.b64encode(hashlib.sha256(style.encode()).digest()).decode(),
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


def _known(value: object) -> bool:
    """A figure may be null, or absent, which the template passes on as an undefined value."""
    return isinstance(value, int | float)


def _percent(share: float | None) -> str:
    return f"{share:.1%}" if _known(share) else _UNKNOWN


def _number(number: int | None) -> str:
    return f"{number:,}" if _known(number) else _UNKNOWN


def _duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.1f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"
