"""Transition matrices as CSV: a header of given labels, then one row per true class, its name first."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from common.data.delimited import split_lines
from common.data.names import fold, tidy
from common.data.spreadsheet import unprotect, write_csv
from common.errors import InputError, count, suggest
from common.files import read_text

Line = tuple[int, list[str]]

# Lets a row of rounded thirds pass, and stops a forgotten cell.
_ROW_SUM_TOLERANCE = 0.0101


def write_matrix(path: Path, transition: np.ndarray, classes: Sequence[str]) -> None:
    rows = ([name, *(round(float(cell), 8) for cell in row)] for name, row in zip(classes, transition, strict=True))
    write_csv(path, [["true_class", *classes], *rows], byte_order_mark=not "".join(classes).isascii(), private=False)


def read_matrix(path: Path, classes: Sequence[str]) -> np.ndarray:
    """Read a (K, K) matrix whose rows sum to 1. Names may come in any order; without them, class order holds."""
    size = len(classes)
    lines = _table_lines(path)
    if len(lines) not in (size, size + 1):
        raise InputError(
            f"{path} has {count(len(lines), 'row')} of several cells, but there are {size} classes. "
            "It needs one row per true class, under an optional header of given labels."
        )
    header, body = (lines[0], lines[1:]) if len(lines) > size else (None, lines)
    named = len(body[0][1]) > size
    for number, cells in body:
        if len(cells) != size + named:
            raise InputError(
                f"{path}, line {number} has {count(len(cells), 'cell')}. Each row needs {size} numbers, "
                "one per given label, after an optional class name."
            )
    matrix = np.array([[_chance(cell, number, path) for cell in cells[named:]] for number, cells in body])
    _check_sums(matrix, body, path)
    if named:
        matrix = matrix[_positions([(number, cells[0]) for number, cells in body], classes, path)]
    if header:
        matrix = matrix[:, _positions([(header[0], cell) for cell in header[1][-size:]], classes, path)]
    return matrix / matrix.sum(1, keepdims=True)


def _table_lines(path: Path) -> list[Line]:
    """Drop titles, notes and the empty columns that a spreadsheet leaves around a table."""
    text = read_text(path)
    if not any(separator in text for separator in ",;\t|"):
        text = "\n".join(",".join(line.split()) for line in text.splitlines())  # as numpy.savetxt writes it
    lines = [(number, cells) for number, cells in split_lines(text, path) if sum(map(bool, cells)) > 1]
    filled = [sum(map(bool, cells)) for _, cells in lines]
    # A title may hold a comma or two. It is never as wide as the table, whose header lacks one cell at most.
    start = next((index for index, width in enumerate(filled) if width >= max(filled) - 1), 0)
    lines = [(number, cells) for number, cells in lines[start:] if not cells[0].startswith("# ")]
    used = {column for _, cells in lines for column, cell in enumerate(cells) if cell}
    return [(number, [cell for column, cell in enumerate(cells) if column in used]) for number, cells in lines]


def _chance(cell: str, line: int, path: Path) -> float:
    try:
        value = float(cell.removesuffix("%").replace(",", ".")) / (100 if cell.endswith("%") else 1)
    except ValueError:
        value = math.nan
    if not 0 <= value <= 1:
        raise InputError(f'{path}, line {line}: "{cell}" is not a chance. Each cell needs a number from 0 to 1.')
    return value


def _check_sums(matrix: np.ndarray, body: list[Line], path: Path) -> None:
    wrong = np.abs(matrix.sum(1) - 1) > _ROW_SUM_TOLERANCE
    if wrong.any():
        row = int(wrong.argmax())
        transposed = np.allclose(matrix.sum(0), 1, atol=_ROW_SUM_TOLERANCE)
        raise InputError(
            f"{path}, line {body[row][0]} sums to {matrix[row].sum():.4g}. Each row must sum to 1: it holds the "
            "chance of each given label for one true class." + (" The columns do, so transpose it." * transposed)
        )


def _positions(names: list[tuple[int, str]], classes: Sequence[str], path: Path) -> list[int]:
    """Return where each class stands among `names`, which may also be the class numbers."""
    same = fold if len(set(map(fold, classes))) == len(classes) else tidy  # "a" and "A" may be two classes
    keys = [same(unprotect(name)) for _, name in names]
    wanted = [same(name) for name in classes]
    numbers = [str(number) for number in range(len(classes))]
    if set(keys) == set(numbers) and not set(wanted) & set(numbers):
        wanted = numbers
    for (line, name), key in zip(names, keys, strict=True):
        if key not in wanted:
            raise InputError(f'{path}, line {line}: "{name}" is not a class. {suggest(name, classes)}')
    for name, key in zip(classes, wanted, strict=True):
        if key not in keys:
            raise InputError(f'{path} lacks the class "{name}". Name each class once in the rows and in the header.')
    return [keys.index(key) for key in wanted]
