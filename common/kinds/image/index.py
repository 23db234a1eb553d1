"""Whether a path holds images, and their profile."""

import statistics
from pathlib import Path

from common.data.listing import file_column, profile_files
from common.data.profile import Profile
from common.data.reading import Reading
from common.data.table_files import Table
from common.errors import InputError
from common.kinds.image.files import IMAGES, image_size

_IMAGES_SAMPLED = 200


def holds_images(path: Path, table: Table | None) -> bool:
    """A table of features may name pictures too. It is a list of images only if they are there, or it has no more."""
    if table is None or path.is_dir():
        return True
    name = file_column(table, IMAGES)
    return bool(name) and (len(table.cells.columns) <= 3 or (path.parent / table.cells[name].iloc[0]).is_file())


def profile_images(path: Path, table: Table | None, reading: Reading) -> Profile:
    profile, found = profile_files(path, table, reading, IMAGES)
    assert found.folder and found.files is not None  # noqa: PT018
    sample = found.files[:: max(1, len(found.files) // _IMAGES_SAMPLED)]
    sides = [max(size) for file in sample if (size := image_size(found.folder / file))]
    if not sides:
        raise InputError(f"{path} holds no readable image. Only {IMAGES.formats} files are read.")
    return profile.model_copy(update={"image_size": statistics.median_high(sides)})
