"""Columns that are numbers beyond doubt. They are spared all other tests, which a table with thousands would feel."""

import numpy as np

from common.data.names import fold_column
from common.data.plain_numbers import PlainColumn
from common.data.table_files import Table
from common.kinds.table.identifiers import CODE_NAME, ID_NAME, PERSON_NAME, RATER_NAME, may_be_people, spaced

_SHORTEST_CODE = 10_000


def measurements(table: Table) -> set[str]:
    """Return those whose name says nothing else, and whose values can be no person's number, row number or date."""
    return {name for name, column in table.plain.items() if _are_amounts(column) and not _is_telling(name)}


def _are_amounts(column: PlainColumn) -> bool:
    values = column.values[~np.isnan(column.values)]
    if values.min() < 0 or not column.is_whole:
        return True
    return values.max() < _SHORTEST_CODE and not may_be_people(np.unique(values, return_counts=True)[1])


def _is_telling(name: str) -> bool:
    words = spaced(name)
    named = (pattern.fullmatch(words) for pattern in (ID_NAME, PERSON_NAME, RATER_NAME))
    return any(named) or bool(ID_NAME.fullmatch(fold_column(name)) or CODE_NAME.search(words))
