"""`fedlnl predict`, `export` and `report`: what can be done with a finished run."""

import sys
from enum import StrEnum
from itertools import chain
from pathlib import Path
from typing import Annotated

import typer

RunFolder = Annotated[Path, typer.Argument(help="A run folder.")]


class Decimal(StrEnum):
    auto = "auto"
    point = "point"
    comma = "comma"


class DateOrder(StrEnum):
    auto = "auto"
    day_first = "day_first"
    month_first = "month_first"


class Precision(StrEnum):
    fp32 = "fp32"
    auto = "auto"
    bf16 = "bf16"


def predict(
    run: RunFolder,
    source: Annotated[Path, typer.Argument(metavar="INPUT", help="Images, texts, a table or an array.")],
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="The CSV to write; else standard output.")] = None,
    probabilities: Annotated[bool, typer.Option("--probabilities", help="Add a column for each class.")] = False,
    decimal: Annotated[Decimal, typer.Option(help="A table's decimal mark; auto is as in training.")] = Decimal.auto,
    date_order: Annotated[DateOrder, typer.Option(help="The same for dates such as 01/02/2024.")] = DateOrder.auto,
    encoding: Annotated[str | None, typer.Option(metavar="NAME", help="The same for the files' encoding.")] = None,
    precision: Annotated[
        Precision, typer.Option(help="A frozen encoder's; auto is faster on many rows.")
    ] = Precision.fp32,
) -> None:
    """\b
    Examples:
      fedlnl predict runs/photos new-photos/ --out predictions.csv
      fedlnl predict runs/census applicants.xlsx --probabilities

    Predict with a trained model. Writes CSV with the columns id, predicted_label and confidence.
    """
    import fedlnl
    from common.data.spreadsheet import print_csv, write_csv
    from common.errors import count
    from fedlnl.reports.progress import showing_notices

    if out and (out.is_dir() or out.resolve() == source.resolve()):
        raise fedlnl.InputError(f"--out {out} is a folder, or the input. Give the name of a new file.")
    with showing_notices(progress=True):
        table = fedlnl.load(run, precision=precision.value).predict(
            source, probabilities, decimal.value, date_order.value, encoding
        )
    figures = table.columns[2:]
    cells = table.astype(object)
    # Significant digits, as a fixed number of decimals would tie a rare class's probabilities at 0.
    cells[figures] = table[figures].astype(float).map(lambda value: float(f"{value:.7g}"))
    cells = cells.fillna("")
    lines = chain([list(table.columns)], cells.itertuples(index=False))
    if out is None:
        print_csv(sys.stdout, lines)
        return
    write_csv(
        out, lines, byte_order_mark=not all(map(str.isascii, map(str, chain(cells["id"], cells["predicted_label"]))))
    )
    print(f"Wrote {count(len(table), 'prediction')} to {out}")


def export(run: RunFolder, out: Annotated[Path, typer.Option(metavar="FILE.onnx", help="The file to write.")]) -> None:
    """\b
    Example:
      fedlnl export runs/photos --out photos.onnx

    Export a model as ONNX, with its preprocessing and class names, and check it against onnxruntime.
    """
    from common.errors import InputError

    if out.suffix.lower() != ".onnx":
        raise InputError(f"--out {out} must end in .onnx, the one format that `export` writes.")
    from fedlnl.inference.export import export_onnx, tokenizer_path

    print(f"Wrote {out}. On sample rows, onnxruntime and PyTorch differ by {export_onnx(run, out):.1g} at most.")
    if tokenizer_path(out).exists():
        print(f"Texts go in as the tokens that {tokenizer_path(out)} makes of them.")


def report(run: RunFolder) -> None:
    """\b
    Example:
      fedlnl report runs/photos

    Write the report.html of a run or a sweep again. That of an unfinished run shows its rounds so far.
    """
    from fedlnl.reports.report import write_report
    from fedlnl.reports.running import is_running, write_running_report
    from fedlnl.sweeps.results import MANIFEST

    if (run / MANIFEST).exists():
        from fedlnl.sweeps.report import write_sweep_report

        print(f"Wrote {write_sweep_report(run)}")
    elif is_running(run):
        print(f"Wrote {write_running_report(run)}. The run has not finished, so it shows the rounds so far.")
    else:
        print(f"Wrote {write_report(run)}")
