"""Finding the files that a table names, as it was written on another machine or by another tool."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from enum import IntEnum
from itertools import chain, takewhile
from operator import eq
from urllib.parse import unquote

from common.data.folders import file_id
from common.data.layout import split_part
from common.data.names import as_number

_UPLOAD_PREFIX = re.compile(r"^[0-9a-f]{8}-")  # Label Studio's
_QUERY = re.compile(r"\?.*")


class _Likeness(IntEnum):
    """How a written name matches a file's, from the loosest way."""

    NUMBER = 0
    UPLOADED = 1
    STEM = 2
    NAME = 3


def tidy_path(written: str) -> str:
    return posixpath.normpath(written.replace("\\", "/")) if written else ""


def leaves_folder(path: str) -> bool:
    return path.startswith(("../", "/")) or path[1:3] == ":/"


def without_query(written: str) -> str:
    """Drop a URL's signature. Label Studio has a local file's path in the query itself."""
    return _QUERY.sub("", written.replace("/local-files/?d=", "/"))


class Locator:
    """Only ever answers with files from the list that it was given, so never with one outside the site's folder."""

    def __init__(self, files: Sequence[str], table_name: str = "") -> None:
        # train.csv does not mean test/1.png, even where train/1.png is missing.
        part, parts = split_part(table_name), {top: split_part(top) for top in set(map(_top, files))}
        if part and part in parts.values():
            files = [file for file in files if parts[_top(file)] in (part, None)]
        self._files: dict[tuple[_Likeness, str], dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
        """By a form of their name, then by their own folder's name."""
        for file in files:
            folders, name = _parts(file)
            stem = posixpath.splitext(name)[0]
            forms = {
                _Likeness.NAME: name,
                _Likeness.STEM: stem,
                _Likeness.UPLOADED: _UPLOAD_PREFIX.sub("", name),
                _Likeness.NUMBER: as_number(stem),
            }
            for likeness, form in forms.items():
                if form:
                    self._files[likeness, form]["".join(folders[:1])].append(file)

    def finds(self, names: Sequence[str]) -> bool:
        """Whether at least half of the names mean some file."""
        return 2 * sum(bool(self._candidates(name)[1]) for name in names) >= max(1, len(names))

    def locate(self, names: Sequence[str]) -> dict[str, list[str]]:
        """Return the files that each name may mean. A file that another name fits better is not among them."""
        found = {name: self._candidates(name) for name in names}
        best: dict[str, tuple[int, ...]] = {}
        for fit, files in found.values():
            if len(files) == 1:
                best[files[0]] = max(fit, best.get(files[0], fit))
        return {name: [] if len(files) == 1 and fit < best[files[0]] else files for name, (fit, files) in found.items()}

    def _candidates(self, written: str) -> tuple[tuple[int, ...], list[str]]:
        """Return how well the best files fit, and those files."""
        is_foreign = "://" in written or leaves_folder(tidy_path(written))
        spellings = dict.fromkeys((written, unquote(without_query(written))))
        fits = [
            ((*fit, spelling == written), file)
            for spelling in spellings
            for fit, file in self._fits(spelling, is_foreign)
        ]
        best = max((fit for fit, _ in fits), default=())
        return best, sorted({file for fit, file in fits if fit == best})

    def _fits(self, written: str, is_foreign: bool) -> Iterator[tuple[tuple[int, ...], str]]:
        folders, name = _parts(tidy_path(written))
        keys = [(_Likeness.NAME, name), (_Likeness.STEM, name), (_Likeness.NUMBER, as_number(name) or "")]
        lookups = {key: key[0] for key in keys}
        if is_foreign or not folders:
            lookups[_Likeness.UPLOADED, name] = _Likeness.UPLOADED
        if is_foreign:
            lookups.setdefault((_Likeness.NAME, _UPLOAD_PREFIX.sub("", name)), _Likeness.UPLOADED)
        for key, likeness in lookups.items():
            by_folder = self._files.get(key, {})
            for file in (folders and by_folder.get(folders[0])) or chain(*by_folder.values()):
                own = _parts(file)[0]
                shared = len(list(takewhile(bool, map(eq, folders, own))))
                # oak/1.png is not elm/1.png. Only another machine's folders may differ from ours.
                if is_foreign or shared == min(len(folders), len(own)):
                    yield (shared, likeness, folders == own), file


def _parts(path: str) -> tuple[list[str], str]:
    """Return the folders, from the innermost, and the name."""
    name, *folders = reversed(file_id(path).casefold().split("/"))
    return folders, name


def _top(file: str) -> str:
    return file.partition("/")[0] if "/" in file else ""
