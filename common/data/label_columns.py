"""Where a table of files has its labels: in one column, or one-hot, in a column for each class."""

import numpy as np
import pandas as pd

from common.data.index import LABEL_NAMES
from common.data.names import fold_column
from common.data.problems import Problems
from common.data.table_files import Table
from common.errors import InputError, count, short_list

_USUAL_NAMES = (*LABEL_NAMES, "choice")  # Label Studio's
_ON, _OFF = ("1", "1.0", "1,0", "true"), ("0", "0.0", "0,0", "false", "")
_NO_CLASS = "unlabeled"  # Roboflow's column for the images without a class


def usual_label_column(table: Table, files: str | None) -> str | None:
    others = {fold_column(name): str(name) for name in table.cells.columns if name != files}
    is_place = "x" in others  # beside x, y is where a box or a landmark lies
    return next((others[name] for name in _USUAL_NAMES if name in others and not (name == "y" and is_place)), None)


def manifest_label_column(table: Table, files: str | None) -> str:
    others = [str(name) for name in table.cells.columns if name != files]
    return usual_label_column(table, files) or (others[0] if len(others) == 1 else "label")


def one_hot_marks(table: Table, files: str | None) -> pd.DataFrame | None:
    """Return which classes each row is marked with, if columns of 0 and 1 stand in place of a label column."""
    larger = {name for name, column in table.plain.items() if (column.values > 1).any()}  # a wide table has thousands
    lowered = (
        (name, table.cells[name].str.lower()) for name in table.cells.columns if name != files and name not in larger
    )
    marks = pd.DataFrame(
        {name: cells.isin(_ON) for name, cells in lowered if cells.isin(_ON + _OFF).all() and (cells != "").any()}
    )
    if len(marks.columns) < 2:
        return None
    # Among letters, one class is called y.
    if (usual := usual_label_column(table, files)) and not (
        usual in marks and len(marks.columns) > 2 and (marks.sum(axis=1) == 1).all()
    ):
        return None
    return marks[[name for name in marks if fold_column(name) != _NO_CLASS]]


def one_hot_labels(table: Table, marks: pd.DataFrame, problems: Problems) -> pd.Series:
    """A row with no mark, or with several, has no label."""
    sums, names = marks.sum(axis=1).to_numpy(), short_list(marks.columns)
    several = np.flatnonzero(sums > 1)
    found = (
        f"{table.source} has one-hot labels ({names}), but {count(len(several), 'row')} with several marks "
        f"(row {short_list(table.row_numbers[several])})"
    )
    if len(several) >= (sums == 1).sum():
        raise InputError(f"{found}. A row can have one class only. To learn one of the columns, name it with --label.")
    if len(several):
        problems.warn("several_labels", f"{found}. They count as unlabelled. Keep one mark to train on them.")
    return marks.idxmax(axis=1).where(sums == 1, "").astype("str")
