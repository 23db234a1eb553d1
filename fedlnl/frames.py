"""Data frames in place of files. Each is saved as Parquet under a name that follows from its content.

So the one reader of tables serves them too, and a run's config.yaml can name them.
"""

import hashlib
import io
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from common.data.names import fold_column
from common.data.table import column_names
from common.data.typed_cells import column_text
from common.errors import InputError, short_list, suggest
from common.files import write_bytes

CORRECTED = "corrected_label"


@dataclass(frozen=True)
class Origin:
    """What turns a site's results back into the caller's terms."""

    index: pd.Index
    ids: pd.Index
    """Each row's id, as text."""
    labels: Mapping[str, Any]
    """The caller's value for each label's text."""

    def restore(self, table: pd.DataFrame, values: Mapping[str, Any]) -> pd.DataFrame:
        """Take one of the site's lists, with every cell as text, and all sites' `labels`."""
        places = pd.Series(np.arange(len(self.ids)), self.ids)[~self.ids.duplicated()]  # a skipped row's may be blank
        table = table.set_axis(self.index[places[table["id"]].to_numpy()])
        for name in table.columns.intersection(["given_label", "predicted_label"]):
            table[name] = table[name].map(lambda text: values.get(text, text))
        return table


def texts_of(values: Any) -> pd.Index:
    """Return values as the text that a table's reader makes of them."""
    return pd.Index(column_text(pd.Series(values).reset_index(drop=True))[0])


def id_column(frames: Mapping[str, pd.DataFrame]) -> str:
    """Name the column that holds the rows' ids: the frames' own `id`, or a new one named like their index."""
    taken = {fold_column(str(name)) for frame in frames.values() for name in frame.columns}
    own = [_column(frame, "id") for frame in frames.values()]
    if all(each is not None and each.is_unique and each.notna().all() for each in own):
        return "id"
    name, *others = {frame.index.name for frame in frames.values()}
    name = name if isinstance(name, str) and fold_column(name) and not others else "row_id"
    while fold_column(name) in taken:
        name = f"new_{name}"
    return name


def with_ids(frame: pd.DataFrame, id_name: str, label: str | None, source: str) -> tuple[pd.DataFrame, Origin]:
    """An index that repeats, or that is not one value for each row, gives way to the rows' positions."""
    table = frame.set_axis(column_names([str(name) for name in frame.columns], source), axis=1)
    table = table.reset_index(drop=True)
    if (own := _column(table, id_name)) is not None:
        ids = texts_of(own)
    else:
        ids = texts_of(np.arange(len(frame)) if frame.index.nlevels > 1 else frame.index)
        ids = ids if ids.is_unique and "" not in ids else texts_of(np.arange(len(frame)))
        table = table.assign(**{id_name: ids})
    labels = pd.Series() if (column := _column(table, label)) is None else column.dropna().drop_duplicates()
    return table, Origin(frame.index, ids, dict(zip(texts_of(labels), labels.tolist(), strict=True)))


def save_frames(frames: Mapping[str, pd.DataFrame], folder: Path) -> dict[str, Path]:
    contents, digest = {name: _as_parquet(frame) for name, frame in frames.items()}, hashlib.sha256()
    for name, content in sorted(contents.items()):
        digest.update(name.encode() + content)
    paths = {name: folder / digest.hexdigest()[:16] / "frames" / f"{name}.parquet" for name in frames}
    for name, path in paths.items():
        if not path.exists():
            write_bytes(path, contents[name], private=True)
    return paths


def by_site(corrections: Any, sites: Mapping[str, Origin | None]) -> dict[str, pd.DataFrame]:
    """Take a frame or a series for each site, or one for all. Return tables with `id` and `corrected_label`."""
    if not isinstance(corrections, Mapping):
        corrections = _split(as_corrections(corrections), sites)
    for name in corrections.keys() - sites.keys():
        raise InputError(f'The corrections name the site "{name}", and there is none. {suggest(str(name), sites)}')
    return {name: _with_sites_ids(as_corrections(each), sites[name], name) for name, each in corrections.items()}


def as_corrections(corrections: Any) -> pd.DataFrame:
    frame = corrections.to_frame(CORRECTED) if isinstance(corrections, pd.Series) else corrections
    if not isinstance(frame, pd.DataFrame) or CORRECTED not in frame.columns:
        raise InputError(f"Corrections must be a series of labels, or a data frame with the column {CORRECTED}.")
    return frame[frame[CORRECTED].notna()]


def _split(frame: pd.DataFrame, sites: Mapping[str, Origin | None]) -> dict[str, pd.DataFrame]:
    if "site" in frame.columns:
        return {str(name): own for name, own in frame.groupby("site", observed=True, dropna=False)}
    if len(sites) == 1:
        return dict.fromkeys(sites, frame)
    owned = {name: frame.index.isin(origin.index) for name, origin in sites.items() if origin}
    if "id" in frame.columns or not owned or np.any(sum(owned.values()) != 1):
        raise InputError(
            "The index of the corrections does not tell each row's site. Add a column `site`, or give a dict with a "
            "frame for each site."
        )
    return {name: frame[is_own] for name, is_own in owned.items() if is_own.any()}


def _with_sites_ids(frame: pd.DataFrame, origin: Origin | None, site: str) -> pd.DataFrame:
    kept = frame[frame.columns.intersection([CORRECTED, "queue"])].reset_index(drop=True)
    if "id" in frame.columns or origin is None:
        return kept.assign(id=texts_of(frame["id"] if "id" in frame.columns else frame.index))
    if not origin.index.is_unique:
        raise InputError(f"The index of {site} repeats, so its corrections need the column `id` of the run's lists.")
    if ((places := origin.index.get_indexer(frame.index)) < 0).any():
        raise InputError(f"The corrections of {site} name rows that it lacks: {short_list(frame.index[places < 0])}.")
    return kept.assign(id=origin.ids[places])


def _column(frame: pd.DataFrame, name: str | None) -> pd.Series | None:
    places = [at for at, each in enumerate(frame.columns) if name and fold_column(str(each)) == fold_column(name)]
    return frame.iloc[:, places[0]] if places else None


def _as_parquet(frame: pd.DataFrame) -> bytes:
    import pyarrow.parquet

    def stored(column: pd.Series) -> pa.Array:
        try:
            return pa.array(column, from_pandas=True)
        except (pa.ArrowException, TypeError, OverflowError, UnicodeError):  # mixed or nested values
            return pa.array(column_text(column)[0])

    content = io.BytesIO()
    pyarrow.parquet.write_table(pa.table({name: stored(column) for name, column in frame.items()}), content)
    return content.getvalue()
