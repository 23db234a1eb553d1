"""A sweep's report.html, and its charts as PDF files for a paper."""

import base64
import io
from pathlib import Path

import matplotlib
from jinja2 import Environment, FileSystemLoader

from common.errors import short_list
from common.files import lock_folder, read_text, write_bytes, write_text
from fedlnl.sweeps import figures
from fedlnl.sweeps.results import ERROR_FILE, compare
from fedlnl.sweeps.tables import METRICS, build_tables, notes

_HERE = Path(__file__).parent


def write_sweep_report(out: Path) -> Path:
    # Shards may end at the same moment.
    with lock_folder(out), matplotlib.rc_context(figures.STYLE):
        comparison, charts = compare(out), []
        drawn = {"curves": ("Accuracy by round", figures.accuracy_curves(comparison))}
        drawn["accuracy"] = "Accuracy of the last round", figures.bars(comparison, "accuracy", "Accuracy, %", 100)
        if comparison.has("transition_error"):
            drawn["matrix_error"] = "Error of the matrix", figures.bars(comparison, "transition_error", "0 is exact")
        for name, (title, figure) in drawn.items():
            figure.savefig(pdf := io.BytesIO(), format="pdf")
            figure.savefig(picture := io.BytesIO(), format="png", dpi=144)
            write_bytes(out / f"{name}.pdf", pdf.getvalue())
            width = round(96 * figure.get_figwidth())
            charts.append(
                {"title": title, "name": name, "width": width, "png": base64.b64encode(picture.getvalue()).decode()}
            )
        metrics = dict.fromkeys([*comparison.leading_metrics, *METRICS])
        environment = Environment(loader=FileSystemLoader(_HERE), autoescape=True, trim_blocks=True, lstrip_blocks=True)
        page = environment.get_template("report.html").render(
            tables=build_tables(comparison, [name for name in metrics if name == "accuracy" or comparison.has(name)]),
            warnings={text: short_list(runs) for text, runs in comparison.warnings().items()},
            notes=notes(comparison),
            charts=charts,
            cases_left_out=max(0, len(comparison.cases) - figures.MOST_PANELS),
            failures={
                path.parent.name: read_text(path).partition("\n")[0] for path in sorted(out.glob(f"*/{ERROR_FILE}"))
            },
        )
        write_text(out / "report.html", page)
    return out / "report.html"
