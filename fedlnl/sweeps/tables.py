"""A comparison as Markdown, LaTeX or CSV."""

import io
import re
import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from common.data.spreadsheet import print_csv
from common.errors import InputError, count, suggest
from common.wording import LABELS_ALONE, NO_EVIDENCE, majority_sentence
from fedlnl.sweeps.audits import audit_verdicts
from fedlnl.sweeps.results import AUDIT_ACCURACY, Cell, Comparison


@dataclass(frozen=True)
class Metric:
    title: str
    percent: bool = True
    best: Callable[..., float] | None = max


METRICS = {
    "accuracy": Metric("Accuracy of the last round, %"),
    "accuracy_best": Metric("Accuracy of the best round, %, which the test set picks"),
    "balanced_accuracy": Metric("Balanced accuracy of the last round, %"),
    "validation_accuracy": Metric("Accuracy on the server's validation rows, %"),
    "transition_error": Metric("Error of the matrix", percent=False, best=min),
    "label_auroc": Metric("AUROC of the label lists", percent=False),
    "label_average_precision": Metric("Average precision of the label lists", percent=False),
    "wrong_share": Metric("Wrong labels, by the labels alone, %", best=None),
    "noise_rate": Metric("Wrong labels, true share, %", best=None),
    "auc": Metric("AUC of the final model", percent=False),
    "average_precision": Metric("Average precision of the final model", percent=False),
    "calibration_error": Metric("Calibration error of the final model", percent=False, best=min),
    AUDIT_ACCURACY: Metric("True accuracy, by the audit, %"),
    "audit_wrong_share": Metric("Wrong labels, by the audit, %", best=None),
}
_NO_AUDIT = "That favours a method that learns the wrong labels. To rank the methods, review the top of audit.csv."
_COSTS = ("rounds", "train_seconds", "bytes_up", "bytes_down")
_LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "±": r"$\pm$", "–": "--"}
_LATEX |= {each: f"\\{each}" for each in "&%$#_{}"} | {each: f"${each}$" for each in "<>|"}


@dataclass(frozen=True)
class Entry:
    text: str
    bold: bool = False


@dataclass(frozen=True)
class Table:
    caption: str
    header: list[str]
    rows: list[list[Entry]]


def build_tables(comparison: Comparison, metrics: Sequence[str]) -> list[Table]:
    """The first table also has the costs and the published figures."""
    for metric in metrics:
        if metric not in METRICS:
            raise InputError(f'There is no metric "{metric}". {suggest(metric, METRICS)}')
    return [_table(comparison, metric, with_costs=not place) for place, metric in enumerate(metrics)]


def _table(comparison: Comparison, name: str, with_costs: bool) -> Table:
    metric, columns = METRICS[name], []
    for case in comparison.cases:
        cells = [comparison.cells.get((method, case)) for method in comparison.methods]
        means = [cell.mean(name) if cell else None for cell in cells]
        known = [mean for mean in means if mean is not None]
        best = metric.best(known) if metric.best and len(known) > 1 else None
        columns.append(
            [
                Entry(_text(cell, name), mean is not None and mean == best)
                for cell, mean in zip(cells, means, strict=True)
            ]
        )
    rows = [[Entry(method), *entries] for method, *entries in zip(comparison.methods, *columns, strict=True)]
    header = ["Method", *comparison.cases]
    if with_costs:
        header += ["Rounds", "Seconds", "MB up"]
        for method, row in zip(comparison.methods, rows, strict=True):
            row += [
                _cost(comparison.row(method), *each)
                for each in (("rounds", 1, 0), ("train_seconds", 1, 1), ("bytes_up", 1e6, 1))
            ]
    return Table(f"{metric.title}: mean ± sd (n)", header, rows)


def _text(cell: Cell | None, name: str) -> str:
    if cell is None:
        return "–"
    scale, digits = (100, 1) if METRICS[name].percent else (1, 3)
    figures = " ± ".join(f"{scale * each:.{digits}f}" for each in (cell.mean(name), cell.sd(name)) if each is not None)
    if name == "wrong_share" and cell.mean(name) == 0:
        figures = NO_EVIDENCE
    counts = f"n={len(cell.values(name))}" + f", {cell.missing} missing" * bool(cell.missing)
    text = f"{figures} ({counts})" if figures else f"{cell.missing} missing" if cell.missing else "–"
    published = cell.published if name == "accuracy" else None
    return f"{text}; published {published.accuracy:.2f}" if published else text


def _cost(cells: Sequence[Cell | None], key: str, unit: float, digits: int) -> Entry:
    values = [value for cell in cells if cell for value in cell.values(key)]
    return Entry(f"{statistics.fmean(values) / unit:.{digits}f}" if values else "–")


def notes(comparison: Comparison) -> list[str]:
    lines = ["Costs are the means of a method's runs."]
    for (method, case), cell in comparison.cells.items():
        if cell.chosen:
            lines.append(f"{method}, {case}: {cell.chosen}, chosen by validation accuracy.")
    cells = comparison.cells.values()
    lines += [
        f"Published figures: {source}."
        for source in sorted({cell.published.source for cell in cells if cell.published})
    ]
    if comparison.lacks_test_set:
        lines.append("Some runs had no test set, and were scored against the sites' own noisy labels.")
        lines += audit_verdicts(comparison) if comparison.has(AUDIT_ACCURACY) else [_NO_AUDIT]
    majorities = {
        case: cell.mean("majority_accuracy") for (_, case), cell in comparison.cells.items() if cell.mean("imbalanced")
    }
    lines += [f"{case}: {majority_sentence(share)}" for case, share in majorities.items() if share]
    if comparison.has("wrong_share") and not comparison.has("audit_wrong_share"):
        lines.append(LABELS_ALONE)
    if warned := {name for names in comparison.warnings().values() for name in names}:
        lines.append(f"{count(len(warned), 'run')} gave warnings, which each report.html lists.")
    return lines


def as_markdown(comparison: Comparison, metrics: Sequence[str]) -> str:
    def escape(text: str) -> str:
        # An underscore within a word is plain text already.
        return re.sub(r"[\\|*`<\[]|\b_|_\b", r"\\\g<0>", " ".join(text.split()))

    def line(entries: Sequence[Entry]) -> str:
        return (
            "| " + " | ".join(f"**{escape(each.text)}**" if each.bold else escape(each.text) for each in entries) + " |"
        )

    blocks = []
    for table in build_tables(comparison, metrics):
        lines = [line(list(map(Entry, table.header))), "|---" * len(table.header) + "|", *map(line, table.rows)]
        blocks += [table.caption, "\n".join(lines)]
    return "\n\n".join([*blocks, "\n".join(f"- {escape(note)}" for note in notes(comparison))])


def as_latex(comparison: Comparison, metrics: Sequence[str]) -> str:
    def escape(text: str) -> str:
        return " ".join(text.split()).translate(str.maketrans(_LATEX))

    def line(entries: Sequence[Entry]) -> str:
        return (
            " & ".join(rf"\textbf{{{escape(each.text)}}}" if each.bold else escape(each.text) for each in entries)
            + r" \\"
        )

    lines = [r"% Needs \usepackage{booktabs}.", *(f"% {' '.join(note.split())}" for note in notes(comparison))]
    for table in build_tables(comparison, metrics):
        lines += [r"\begin{table}", r"\centering", rf"\caption{{{escape(table.caption)}}}"]
        lines += [rf"\begin{{tabular}}{{l{'r' * (len(table.header) - 1)}}}", r"\toprule"]
        lines += [line(list(map(Entry, table.header))), r"\midrule", *map(line, table.rows)]
        lines += [r"\bottomrule", r"\end{tabular}", r"\end{table}"]
    return "\n".join(lines)


def as_csv(comparison: Comparison, metrics: Sequence[str]) -> str:
    """One line for each method and case, with every metric from 0 to 1 and unrounded."""
    figures = [f"{metric}_{part}" for metric in METRICS for part in ("mean", "sd")]
    lines: list[Sequence[object]] = [["method", "case", "chosen", "n", "missing", *figures, *_COSTS, "published"]]
    for (method, case), cell in comparison.cells.items():
        values = [each for metric in METRICS for each in (cell.mean(metric), cell.sd(metric))]
        published = round(cell.published.accuracy / 100, 4) if cell.published else None
        lines.append(
            [method, case, cell.chosen, len(cell.finished), cell.missing, *values, *map(cell.mean, _COSTS), published]
        )
    print_csv(text := io.StringIO(), lines)
    return text.getvalue().rstrip("\n")


FORMATS = {"markdown": as_markdown, "latex": as_latex, "csv": as_csv}
