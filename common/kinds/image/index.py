"""Whether a path holds images, and their profile."""

import statistics
from pathlib import Path

from common.data.folders import list_files_near
from common.data.label_columns import one_hot_marks
from common.data.layout import words
from common.data.listed_files import has_file
from common.data.listing import file_column, profile_files
from common.data.locating import Locator
from common.data.manifest import says_file
from common.data.profile import Profile
from common.data.reading import Reading
from common.data.table_files import Table
from common.errors import InputError
from common.kinds.image.decoding import IMAGES, TooManyPixels, decode, survey
from common.kinds.image.ranges import RangeTally

_IMAGES_SAMPLED = 200
_LABEL_STUDIO_PATHS = ("/data/upload/", "/data/local-files/")


def holds_images(path: Path, table: Table | None) -> bool:
    """A table of features may name pictures too. It is a list of images only if they are there, or it has no more."""
    if table is None or path.is_dir():
        return True
    if name := file_column(table, IMAGES):
        cells = table.cells[name].head(_IMAGES_SAMPLED)
        if _has_only_labels(table, name) or cells.str.startswith(_LABEL_STUDIO_PATHS).any():
            return True
        return has_file(path.parent, cells.iloc[0]) or Locator(list_files_near(path.parent)).finds(cells.tolist())
    # Ids without an extension may be those of patients, whose pictures merely lie near their table.
    names = [str(name) for name in table.cells.columns]
    if any(says_file(name) and _is_one_hot(table, name) for name in names):
        return True
    if not (_has_only_labels(table, names[0]) or any(map(says_file, names))):
        return False
    if (name := file_column(table, IMAGES, path.parent)) is None:
        return False
    is_measurement = "id" not in words(name) and table.cells[name].str.isdigit().all()
    return says_file(name) or (_has_only_labels(table, name) and not is_measurement)


def _has_only_labels(table: Table, files: str) -> bool:
    return len(table.cells.columns) <= 3 or _is_one_hot(table, files)


def _is_one_hot(table: Table, files: str) -> bool:
    marks = one_hot_marks(table, files)
    return marks is not None and len(marks.columns) >= len(table.cells.columns) - 2


def profile_images(path: Path, table: Table | None, reading: Reading) -> Profile:
    profile, found = profile_files(path, table, reading, IMAGES)
    assert found.folder and found.files is not None  # noqa: PT018
    sides, tally = [], RangeTally()
    sample = found.files[:: max(1, len(found.files) // _IMAGES_SAMPLED)]
    for file in sample:
        try:
            side, deep, has_window = survey(found.folder / file)
        except TooManyPixels:
            raise
        except Exception:
            continue
        sides.append(side)
        tally.add(deep, has_window)
    if not sides:
        fault = decode(found.folder / sample[0], (1, 1, 3))
        raise InputError(f"{path} holds no readable image. {sample[0]}: {fault}.")
    update = {"image_size": statistics.median_high(sides), "pixel_ranges": tally.ranges()}
    return profile.model_copy(update=update)
