"""All that is particular to a kind of data, as one object for each. Nothing else asks which kind it has."""

from pathlib import Path

from common.data.encoding import Encoding
from common.data.manifest import find_manifest
from common.data.profile import Profile
from common.data.reading import Reading
from common.data.site_profile import finish_profile, table_notes
from common.data.table_files import read_table
from common.kinds.arrays.kind import ArrayKind
from common.kinds.base import FileKind, Kind
from common.kinds.image.decoding import IMAGES
from common.kinds.image.kind import ImageKind
from common.kinds.table.kind import TableKind
from common.kinds.text.files import holds_text_files
from common.kinds.text.kind import TextKind
from common.settings import DataSettings

_ARRAYS = ArrayKind()
FILE_KINDS: dict[str, FileKind] = {kind.name: kind for kind in (ImageKind(), TextKind(), TableKind())}


def input_kind(encoding: Encoding) -> Kind:
    """Return the kind that is read, shown and handed to `predict`."""
    return next(kind for kind in (*FILE_KINDS.values(), _ARRAYS) if kind.describes(encoding))


def row_kind(encoding: Encoding) -> Kind:
    """Return the kind that the sites train on: behind a frozen backbone for images, features."""
    return _ARRAYS if encoding.frozen and not encoding.texts else input_kind(encoding)


def encoding_of(data: DataSettings) -> Encoding:
    return FILE_KINDS[data.name].encoding(data)


def describe(path: Path, reading: Reading, kind: str | None = None) -> Profile:
    """Profile a site's data. The kind and the columns are guessed, unless they are given."""
    manifest = find_manifest(path, reading)
    table = (
        read_table(manifest, list(filter(None, (reading.label, reading.id, reading.group))), reading.encoding)
        if manifest
        else None
    )
    if path.is_dir() and holds_text_files(path, IMAGES):
        kind = "text"
    elif kind is None or path.is_dir():
        kind = next(name for name, each in FILE_KINDS.items() if each.claims(path, table))
    notes = table_notes(table)
    return finish_profile(FILE_KINDS[kind].profile(path, table, reading), table, reading, notes)
