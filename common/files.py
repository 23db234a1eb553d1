"""Stored files: written whole or not at all, and marked with a format version."""

import codecs
import json
import logging
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TextIO

from filelock import AcquireReturnProxy, FileLock, Timeout

from common.errors import InputError

logger = logging.getLogger("fedlnl")

FORMAT_VERSION = 2
"""What is written. Every earlier version is still read."""
_OWNER_ONLY = 0o600


@contextmanager
def replacing(path: Path, durable: bool = True, private: bool = False, may_be_open: bool = False) -> Iterator[Path]:
    """Yield a scratch path that takes the place of `path` once the block has succeeded.

    `durable` also guards against a power cut, at the cost of waiting for the disk. A `private` file is never, even for
    a moment, readable by anyone but its owner. Windows cannot replace a file that Excel has open, so one that
    `may_be_open` is then written beside it.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{path.name}.partial")
    try:
        if private:
            scratch.unlink(missing_ok=True)
            scratch.touch(_OWNER_ONLY, exist_ok=False)
        yield scratch
        if durable:
            with scratch.open("r+b") as file:
                os.fsync(file.fileno())
        try:
            scratch.replace(path)
        except PermissionError:
            if not may_be_open:
                raise
            scratch.replace(beside := path.with_stem(f"{path.stem}-new"))
            logger.warning("%s is open in another program, so its new content is in %s", path, beside.name)
    finally:
        scratch.unlink(missing_ok=True)


def write_bytes(path: Path, content: bytes, private: bool = False) -> None:
    with replacing(path, private=private) as scratch:
        scratch.write_bytes(content)


def write_text(path: Path, text: str, private: bool = False) -> None:
    write_bytes(path, text.encode(), private)


def private_log(path: Path) -> Path:
    """Prepare a file that is appended to, and that only its owner may read."""
    path.touch(_OWNER_ONLY)
    with suppress(PermissionError):  # a file system without modes, or a colleague's file
        path.chmod(_OWNER_ONLY)
    return path


def read_text(path: Path) -> str:
    """Read a file that a user wrote."""
    with reading(path):
        return path.read_text(encoding="utf-8-sig")


@contextmanager
def open_text(path: Path, encoding: str | None) -> Iterator[TextIO]:
    """Open a site's data in the encoding that was named for it, or else as UTF-8. Line ends stay as they are."""
    codec = codec_name(encoding or "utf-8")
    with reading(path):
        # Sites' files may differ, and most encodings would read UTF-8 as other letters without complaint.
        if codec != "utf-8" and _is_utf8_beyond_ascii(path):
            raise InputError(
                f"{path} is UTF-8, and would be garbled if read as {encoding}. Name its own encoding: --encoding "
                "utf-8, or SITE=utf-8 in `init`, or data.site_encodings.SITE=utf-8 in the config."
            )
        try:
            with path.open(encoding="utf-8-sig" if codec == "utf-8" else codec, newline="") as file:
                if "\0" in file.read(4):
                    raise UnicodeError
                file.seek(0)
                yield file
        except UnicodeError:
            raise InputError(
                f'{path} is not {encoding or "UTF-8"} text. Save it again as UTF-8 ("CSV UTF-8" in a spreadsheet). '
                "For a site's data, you can instead name its encoding with --encoding or data.encoding: cp1252 for "
                'CSV from a Western Windows, utf-16 for Excel\'s "Unicode Text".'
            ) from None


def codec_name(encoding: str) -> str:
    try:
        "a".encode(encoding)
    except (LookupError, ValueError):
        raise InputError(
            f'"{encoding}" is not an encoding. Give --encoding or data.encoding a name such as cp1252, cp1250, '
            "latin-1, utf-16, shift_jis or gbk."
        ) from None
    return codecs.lookup(encoding).name.removesuffix("-sig")


def _is_utf8_beyond_ascii(path: Path) -> bool:
    with suppress(UnicodeDecodeError), path.open(encoding="utf-8") as file:
        plain = [line.isascii() or "\0" in line for line in file]
        return not all(plain)
    return False


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn the ways in which a user's file fails to open into messages."""
    try:
        yield
    except FileNotFoundError:
        raise InputError(f"{path} does not exist. Check the path.") from None
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror or error}. Check the path and its rights.") from None
    except UnicodeDecodeError:
        raise InputError(f'{path} is not UTF-8 text. Save it again as UTF-8 ("CSV UTF-8" in a spreadsheet).') from None


def write_json(path: Path, content: Mapping[str, Any], private: bool = False) -> None:
    versioned = {"format_version": FORMAT_VERSION, **content}
    write_text(path, json.dumps(versioned, indent=2, ensure_ascii=False, allow_nan=False) + "\n", private)


def read_json(path: Path) -> dict[str, Any]:
    try:
        content = json.loads(read_text(path))
        version = content.pop("format_version")
    except (json.JSONDecodeError, KeyError, TypeError, AttributeError):
        raise InputError(f"{path} is damaged, or was not written by fedlnl. Restore it from a copy.") from None
    check_format(path, version)
    return dict(content)


def check_format(path: Path, version: object) -> None:
    if str(version) not in map(str, range(1, FORMAT_VERSION + 1)):
        raise InputError(
            f"{path} has format version {version}, and this fedlnl reads 1 to {FORMAT_VERSION}. Upgrade fedlnl."
        )


def lock_folder(folder: Path, holder: str | None = None) -> AcquireReturnProxy:
    """Wait until the folder is free; or, given the sort of `holder` that may have it, refuse at once."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        return FileLock(folder / ".lock").acquire(timeout=0 if holder else None)
    except Timeout:
        raise InputError(
            f"Another {holder} is using {folder}. Stop it, wait for it, or choose another --out."
        ) from None
    except OSError as error:
        raise InputError(f"Cannot write to {folder}: {error.strerror}. Check its rights, or choose another.") from None
