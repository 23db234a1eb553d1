"""Profiling a site's images."""

import statistics
from pathlib import Path

from common.data.problems import Problems
from common.data.profile import Profile, count_labels, named_column, site_name
from common.data.table_files import Table
from common.errors import InputError
from common.kinds.image.files import image_size
from common.kinds.image.index import file_column, list_images, manifest_label_column
from common.settings import DataSettings

_IMAGES_SAMPLED = 200


def lists_images(table: Table, path: Path) -> bool:
    """A table of features may name pictures too. It is a list of images only if they are there, or it has no more."""
    name = file_column(table)
    return bool(name) and (len(table.cells.columns) <= 3 or (path.parent / table.cells[name].iloc[0]).is_file())


def profile_images(path: Path, table: Table | None, label: str | None, id_column: str | None) -> Profile:
    if table is not None:
        id_column = named_column(table, id_column, "--id") or file_column(table)
        if id_column is None:
            raise InputError(f"{table.source} names no image files. For a table of features, give the file itself.")
        label = named_column(table, label or manifest_label_column(table, id_column), "--label")
    problems = Problems()
    found = list_images(path, DataSettings(name="images", label=label, id=id_column), "", problems)
    problems.raise_first()
    assert found.folder and found.files is not None  # noqa: PT018
    sample = found.files[:: max(1, len(found.files) // _IMAGES_SAMPLED)]
    sides = [max(size) for file in sample if (size := image_size(found.folder / file))]
    labels = count_labels(found.labels, str(path))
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
