"""What the review page shows of a row: its picture, or its cells."""

import io
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from client.site import Site
from common.data.images import from_pixels, load_image
from common.data.listing import list_table
from common.data.problems import Problems
from common.data.tables import describe_row
from common.encoding import Column
from common.errors import InputError

Preview = tuple[bytes | None, dict[str, str] | None]

_THUMBNAIL_SIDE = 256
_LOSSLESS_SIDE = 64
_MOST_CELLS = 200
_FEATURES = tuple(Column(name=f"feature {place}") for place in range(30))
_LONGEST_CELL = 500


def previews(site: Site, rows: Sequence[int]) -> list[Preview]:
    raw = site.data.raw
    if len(raw.shape) == 3:
        return [(_picture(site, row), None) for row in rows]
    cells = {}
    if site.data.source and site.encoding.columns and rows:
        with suppress(InputError):  # the file has changed or gone since training began
            cells = _table_cells(site, site.data.source, [site.data.ids[row] for row in rows])
    return [(None, cells.get(site.data.ids[row]) or _stored_cells(site, row)) for row in rows]


def _picture(site: Site, row: int) -> bytes:
    """Prefer the file, which is sharper than what the model saw and has its true proportions."""
    image = from_pixels(site.data.raw.store[site.data.raw.positions[row]])
    if site.data.source:
        with suppress(Exception):
            image = load_image(site.data.source / site.data.ids[row], _THUMBNAIL_SIDE)
    image.thumbnail((_THUMBNAIL_SIDE, _THUMBNAIL_SIDE))
    encoded = io.BytesIO()
    image.save(encoded, "PNG" if max(image.size) <= _LOSSLESS_SIDE else "JPEG", quality=85, compress_level=1)
    return encoded.getvalue()


def _table_cells(site: Site, path: Path, ids: list[str]) -> dict[str, dict[str, str]]:
    """Read the file again: a reviewer needs the cells as written, and the columns that the model leaves out."""
    found = list_table(path, site.data_settings, site.name, Problems())
    assert found.finder
    wanted = found.ids.isin(ids)
    records = found.finder.table.cells[wanted].iloc[:, :_MOST_CELLS].to_dict("records")
    return {
        name: {str(column): text[:_LONGEST_CELL] for column, text in record.items()}
        for name, record in zip(found.ids[wanted], records, strict=True)
    }


def _stored_cells(site: Site, row: int) -> dict[str, str]:
    values = site.data.raw[row : row + 1].inputs[0]
    columns = site.encoding.columns[:_MOST_CELLS] or _FEATURES[: len(values)]
    return dict(zip((column.name for column in columns), describe_row(values, columns), strict=True))
