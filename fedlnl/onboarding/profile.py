"""A profile of a site's data: enough to draft the shared config, and nothing about single rows."""

import json
import os
import re
import statistics
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Literal

import pandas as pd
import yaml
from pydantic import ValidationError

from common.data import numbers
from common.data.images import image_size
from common.data.listing import LABEL_NAMES, file_column, find_manifest, list_images, manifest_label_column
from common.data.names import fold, fold_column
from common.data.problems import Problems
from common.data.rows import MAX_CLASSES
from common.data.table_files import Table, read_table
from common.errors import InputError, suggest
from common.files import FORMAT_VERSION, check_format, reading
from common.settings import DataSettings, Section
from fedlnl.config.sources import load_yaml

FEWEST_ROWS_SHOWN = 5
"""A value that fewer rows have could point to a person, so a profile only counts such rows."""
MAX_CATEGORIES = 500
PROFILE_SUFFIXES = (".yaml", ".yml", ".json")
_IMAGES_SAMPLED = 200
_ID_NAME = re.compile(r"(.* )?(id|uuid|guid)|id .*|record|key|index|row|unnamed: 0|column 1")
_GENERIC_STEMS = ("labels", "manifest", "data", "train", "images")


class ColumnProfile(Section):
    kind: Literal["number", "category", "text", "identifier", "empty"]
    values: dict[str, int] = {}


class Profile(Section):
    site: str
    kind: Literal["images", "table"]
    rows: int
    label_column: str | None = None
    id_column: str | None = None
    labels: dict[str, int]
    rows_with_hidden_labels: int = 0
    image_size: int | None = None
    """The longer side of a typical image."""
    columns: dict[str, ColumnProfile] = {}


def site_name(path: Path, generic: bool = False) -> str:
    """Name a site after its folder or file. With `generic`, a name such as labels.csv gives way to its folder's."""
    path = Path(os.path.abspath(path))  # noqa: PTH100 (resolve() would follow a link to another name)
    name = path.name if path.is_dir() else path.stem
    if generic and name.lower() in _GENERIC_STEMS:
        name = path.parent.name
    return re.sub(r"[^\w-]+", "_", name).strip("-")[:64] or "site"


def is_profile(path: Path) -> bool:
    """A profile may have any name, so it is known by its first lines."""
    if path.suffix.lower() in PROFILE_SUFFIXES:
        return True
    with reading(path):
        if path.is_dir():
            return False
        with path.open("rb") as file:
            return b"fedlnl_profile" in file.read(1000)


def load_profile(path: Path) -> Profile:
    content = load_yaml(path)
    if "fedlnl_profile" not in content:
        raise InputError(f"{path} is not a profile. Make one at the site, with `fedlnl describe`.")
    check_format(path, content.pop("fedlnl_profile"))
    try:
        return Profile.model_validate(content)
    except ValidationError as error:
        fault = error.errors()[0]
        where = ".".join(map(str, fault["loc"]))
        raise InputError(f"{path}, {where}: {fault['msg']}. Correct it, or run `fedlnl describe` again.") from None


def profile_text(profile: Profile, path: Path) -> str:
    content = {"fedlnl_profile": FORMAT_VERSION, **profile.model_dump(exclude_defaults=True)}
    if path.suffix.lower() == ".json":
        return json.dumps(content, indent=2, ensure_ascii=False) + "\n"
    heading = (
        "# This file is all that the coordinator needs to know about your data. Read it before you send it.\n"
        f"# It leaves out values that fewer than {FEWEST_ROWS_SHOWN} rows have. You may delete more, or a column.\n"
    )
    return heading + yaml.safe_dump(content, sort_keys=False, allow_unicode=True)


def hide_rare_labels(profile: Profile) -> Profile:
    shown = {name: rows for name, rows in profile.labels.items() if rows >= FEWEST_ROWS_SHOWN}
    hidden = sum(profile.labels.values()) - sum(shown.values())
    return profile.model_copy(update={"labels": shown, "rows_with_hidden_labels": hidden})


def describe(path: Path, label: str | None = None, id_column: str | None = None, kind: str | None = None) -> Profile:
    """Profile a folder of images, a table of image files, or a table of features. Columns not given are guessed."""
    manifest = find_manifest(path)
    table = read_table(manifest, list(filter(None, (label, id_column)))) if manifest else None
    if table is None or path.is_dir() or kind == "images" or (kind is None and _lists_images(table, path)):
        return _describe_images(path, table, label, id_column)
    if not len(table):
        raise InputError(f"{path} has a header and no rows. Give the file with the data.")
    id_column = _column(table, id_column, "--id") or _guess_id(table, label)
    label = _column(table, label, "--label") or _guess_label(table, id_column)
    features = [str(name) for name in table.cells.columns if name not in (label, id_column)]
    return Profile(
        site=site_name(path),
        kind="table",
        rows=len(table),
        label_column=label,
        id_column=id_column,
        labels=_count_labels(table.cells[label], f'{path}: column "{label}"'),
        columns={name: _describe_column(name, table.cells[name]) for name in features},
    )


def _lists_images(table: Table, path: Path) -> bool:
    """A table of features may name pictures too. It is a list of images only if they are there, or it has no more."""
    name = file_column(table)
    return bool(name) and (len(table.cells.columns) <= 3 or (path.parent / table.cells[name].iloc[0]).is_file())


def _describe_images(path: Path, table: Table | None, label: str | None, id_column: str | None) -> Profile:
    if table is not None:
        id_column = _column(table, id_column, "--id") or file_column(table)
        if id_column is None:
            raise InputError(f"{table.source} names no image files. For a table of features, give the file itself.")
        label = _column(table, label or manifest_label_column(table, id_column), "--label")
    problems = Problems()
    found = list_images(path, DataSettings(name="images", label=label, id=id_column), "", problems)
    problems.raise_first()
    assert found.folder and found.files is not None  # noqa: PT018
    sample = found.files[:: max(1, len(found.files) // _IMAGES_SAMPLED)]
    sides = [max(size) for file in sample if (size := image_size(found.folder / file))]
    labels = _count_labels(found.labels, str(path))
    if not sides or not labels:
        raise InputError(
            f"{path} holds no readable, labelled image. Put the images in a folder for each class, "
            "or list them in labels.csv, with the columns file and label."
        )
    return Profile(
        site=site_name(path, generic=not path.is_dir()),
        kind="images",
        rows=len(found.files),
        label_column=label if table is not None else None,
        id_column=id_column if table is not None else None,
        labels=labels,
        image_size=statistics.median_high(sides),
    )


def _column(table: Table, name: str | None, option: str) -> str | None:
    if name is None:
        return None
    present = {fold_column(each): str(each) for each in table.cells.columns}
    if fold_column(name) not in present:
        raise InputError(f'{table.source} has no column "{name}" ({option}). {suggest(name, present.values())}')
    return present[fold_column(name)]


def _spaced(name: str) -> str:
    return fold_column(re.sub(r"(?<=[a-z])(?=I[dD]$)", " ", name))


def _guess_id(table: Table, label: str | None) -> str | None:
    """Prefer a column named like an id. One that is nearly unique counts, so that its repeats get reported."""
    unique = [
        str(name)
        for name, cells in table.cells.items()
        if fold_column(str(name)) != fold_column(label or "") and cells.nunique() >= 0.95 * len(cells) - 1
    ]
    named = sorted((name for name in unique if _ID_NAME.fullmatch(_spaced(name))), key=lambda name: (len(name), name))
    codes = [
        name
        for name in unique
        if table.cells[name].is_unique and _kind_of(table.cells[name]) != "number" and len(table) >= 20
        if not table.cells[name].str.contains(" ").any()
    ]
    return next(iter(named + sorted(codes)), None)


def _guess_label(table: Table, id_column: str | None) -> str:
    names = [str(name) for name in table.cells.columns if name != id_column]
    usual = [name for wanted in LABEL_NAMES for name in names if fold_column(name) == wanted]
    distinct = {name: table.cells[name].nunique() for name in reversed(names)}
    few = [name for name, values in distinct.items() if 2 <= values <= max(2, min(100, len(table) // 3))]
    few += [name for name, values in distinct.items() if values == 1]  # a site may hold one class
    if not usual + few:
        raise InputError(f"No column of {table.source} looks like a label. Name it with --label.")
    return (usual + few)[0]


def count_values(counts: Mapping[str, int]) -> dict[str, int]:
    """Add up the counts of values that differ only in letter case or spaces, under their commonest spelling."""
    spelling: dict[str, str] = {}
    totals: Counter[str] = Counter()
    for text, rows in sorted(counts.items(), key=lambda item: (-item[1], item[0])):
        totals[spelling.setdefault(fold(text), text)] += rows
    return dict(sorted(totals.items(), key=lambda item: natural_order(item[0])))


def natural_order(name: str) -> list[str | int]:
    return [int(part) if place % 2 else part for place, part in enumerate(re.split(r"(\d{1,18})", fold(name)))]


def _count_labels(cells: pd.Series, where: str) -> dict[str, int]:
    counts = cells[~numbers.is_missing(cells)].value_counts()
    if len(counts) > 2 * MAX_CLASSES or len(labels := count_values(counts.to_dict())) > MAX_CLASSES:
        raise InputError(f"{where} has {len(counts):,} labels, and the limit is {MAX_CLASSES:,}. Check --label.")
    return labels


def _kind_of(cells: pd.Series) -> str:
    present = cells[~numbers.is_missing(cells)]
    if present.empty:
        return "empty"
    if present.str.fullmatch(r"0\d+").any() and present.str.fullmatch(r"\d+").all():
        return "category"  # codes, such as postcodes
    # A few slips do not make a column of numbers into categories: `check` reports them instead.
    sample = present.iloc[:: max(1, len(present) // 5000)]
    wrong = min(numbers.parse_numbers(sample, style)[1].mean() for style in ("point", "comma"))
    return "number" if wrong <= 0.1 else "category"


def _describe_column(name: str, cells: pd.Series) -> ColumnProfile:
    if _ID_NAME.fullmatch(_spaced(name)):
        return ColumnProfile(kind="identifier")
    kind = _kind_of(cells)
    if kind != "category":
        return ColumnProfile(kind="number" if kind == "number" else "empty")
    counts = cells[~numbers.is_missing(cells)].value_counts()
    frequent = count_values(counts.head(4 * MAX_CATEGORIES).to_dict())
    most = sorted(frequent, key=lambda value: -frequent[value])[:MAX_CATEGORIES]
    shown = {value: rows for value, rows in frequent.items() if rows >= FEWEST_ROWS_SHOWN and value in most}
    return (
        ColumnProfile(kind="category", values=shown)
        if 2 * sum(shown.values()) >= counts.sum()
        else ColumnProfile(kind="text")
    )
