"""A sweep's report.html, and its charts as PDF files for a paper."""

from pathlib import Path

from common.files import lock_folder, read_text, write_bytes
from common.pages import render, write_page
from fedlnl.sweeps.figures import MOST_PANELS, as_pdf, sweep_charts
from fedlnl.sweeps.results import ERROR_FILE, compare
from fedlnl.sweeps.tables import METRICS, build_tables, notes


def write_sweep_report(out: Path) -> Path:
    # Shards may end at the same moment.
    with lock_folder(out):
        comparison = compare(out)
        figures = sweep_charts(comparison)
        for name, chart in figures.items():
            write_bytes(out / f"{name}.pdf", as_pdf(chart))
        metrics = dict.fromkeys([*comparison.leading_metrics, *METRICS])
        page = render(
            Path(__file__).with_name("report.html"),
            tables=build_tables(comparison, [name for name in metrics if name == "accuracy" or comparison.has(name)]),
            warnings=comparison.warnings(),
            notes=notes(comparison),
            figures=figures,
            cases_left_out=max(0, len(comparison.cases) - MOST_PANELS),
            failures={
                path.parent.name: read_text(path).partition("\n")[0] for path in sorted(out.glob(f"*/{ERROR_FILE}"))
            },
        )
        write_page(out / "report.html", page)
    return out / "report.html"
