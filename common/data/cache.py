"""Rows that are costly to compute, kept on disk and memory-mapped, so that a site may be larger than memory."""

import hashlib
import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Any

import numpy as np
from platformdirs import user_cache_path

from common.data.encoding import Shape
from common.files import lock_folder, replacing, write_text

Compute = Callable[[list[int]], Iterator[np.ndarray | str]]
"""Yields the rows with the given numbers, in order; in place of a row, the reason why there is none."""
_elsewhere: ContextVar[Path | None] = ContextVar("cache", default=None)


def cache_folder() -> Path:
    return _elsewhere.get() or user_cache_path("fedlnl")


@contextmanager
def caching_in(folder: Path | None) -> Iterator[None]:
    """For a caller who wants nothing left in the user's cache."""
    before = _elsewhere.set(folder)
    try:
        yield
    finally:
        _elsewhere.reset(before)


def digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, default=str).encode()).hexdigest()[:24]


def cached_rows(
    key: str, stamps: Sequence[str], shape: Shape, dtype: str, compute: Compute
) -> tuple[Path, dict[int, str]]:
    """Return an .npy file with one row for each stamp, and the faults by row number.

    A row's stamp changes whenever its source does. Only rows with a new stamp are computed, and those that failed.
    """
    folder = cache_folder() / "rows" / key
    folder.mkdir(parents=True, exist_ok=True, mode=0o700)
    with lock_folder(folder):
        index = folder / "index.json"
        before = _whole_entry(index, shape)
        old = folder / before["file"]
        known = _known_rows(before)
        missing = [row for row, stamp in enumerate(stamps) if stamp not in known]
        if old.exists() and before["stamps"] == list(stamps):
            retried = list(compute(missing))
            if all(isinstance(result, str) for result in retried):
                return old, {row: str(fault) for row, fault in zip(missing, retried, strict=True)}
        path = folder / f"{digest(stamps, before['file'])}.npy"
        faults = _write(path, stamps, np.zeros(shape, dtype), known, old, compute(missing))
        write_text(index, json.dumps({"file": path.name, "stamps": list(stamps), "faults": list(faults)}), private=True)
        # The last file stays for one more turn, as a run may still be reading it.
        for stale in set(folder.glob("*.npy")) - {path, old}:
            with suppress(OSError):  # Windows keeps a file that is mapped
                stale.unlink()
        return path, faults


def uncached(key: str, stamps: Sequence[str], shape: Shape) -> list[int]:
    """Return the numbers of the rows that `cached_rows` would compute."""
    known = _known_rows(_whole_entry(cache_folder() / "rows" / key / "index.json", shape))
    return [row for row, stamp in enumerate(stamps) if stamp not in known]


def _known_rows(entry: dict[str, Any]) -> dict[str, int]:
    failed = set(entry["faults"])
    return {stamp: row for row, stamp in enumerate(entry["stamps"]) if row not in failed}


def _whole_entry(index: Path, shape: Shape) -> dict[str, Any]:
    """Return what the index says. A full disk or a copy may have cut it or its rows, and then nothing is known."""
    with suppress(OSError, EOFError, ValueError, KeyError, TypeError):
        entry = json.loads(index.read_bytes())
        if np.load(index.parent / entry["file"], mmap_mode="r").shape == (len(entry["stamps"]), *shape):
            return {key: entry[key] for key in ("file", "stamps", "faults")}
    return {"file": "none", "stamps": [], "faults": []}


def _write(
    path: Path,
    stamps: Sequence[str],
    blank: np.ndarray,
    known: dict[str, int],
    old: Path,
    fresh: Iterator[np.ndarray | str],
) -> dict[int, str]:
    faults = {}
    old_rows = np.load(old, mmap_mode="r") if known else None
    with replacing(path, private=True) as scratch, scratch.open("wb") as file:
        header = {"descr": blank.dtype.str, "fortran_order": False, "shape": (len(stamps), *blank.shape)}
        np.lib.format.write_array_header_1_0(file, header)
        for row, stamp in enumerate(stamps):
            values = old_rows[known[stamp]] if old_rows is not None and stamp in known else next(fresh)
            if isinstance(values, str):
                faults[row], values = values, blank
            file.write(np.asarray(values, blank.dtype).tobytes())
    return faults
