"""The run folder: its default name, its lock, and the rule for what a resume may change."""

import hashlib
import json
import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import yaml

from common.errors import InputError, short_list
from common.files import FORMAT_VERSION, lock_folder, private_log, read_text, write_text
from common.models.card import package_versions
from common.setting_keys import GROUPS, may_change
from common.settings import Settings
from fedlnl.config.groups import defaults_for
from fedlnl.config.resolve import resolve_settings
from fedlnl.config.sources import Flat, flatten
from server.checkpoints import CheckpointFolder

_OWN_NAMES = (
    "config.yaml",
    "metrics.jsonl",
    "summary.json",
    "transition.csv",
    "report.html",
    "model",
    "checkpoint",
    "sites",
)
_FIXED_IN_THE_FIRST_RELEASE = ("federation.min_replies", "federation.round_timeout", "federation.finish_timeout")
_DIGITS, _IDENTITY = 8, "checkpoint/federation"


def default_folder(settings: Settings, identity: str = "") -> Path:
    """Name a folder by its settings, so that the same command finds its run again, and so does one that resumes it.

    `identity` tells apart deployments whose settings are alike.
    """
    folder = _named_folder(settings, identity)
    siblings = [] if folder.exists() else sorted(folder.parent.glob(f"{folder.name[:-_DIGITS]}*/config.yaml"))
    for config in siblings:
        with suppress(InputError):
            stored = resolve_settings({}, config)
            if fixed_settings(stored) == fixed_settings(settings) and _was_named(config.parent, stored, identity):
                return config.parent
    return folder


def _was_named(folder: Path, stored: Settings, identity: str) -> bool:
    """A resume rewrites config.yaml, so the identity is noted beside it."""
    note = folder / _IDENTITY
    return read_text(note) == identity if note.exists() else folder == _named_folder(stored, identity)


def _named_folder(settings: Settings, identity: str) -> Path:
    defaults = flatten(defaults_for({group: getattr(settings, group).name for group in GROUPS}))
    # Defaults stay out of the hash, so that the name holds when a later version adds a key.
    chosen = {
        key: value
        for key, value in naming_settings(settings).items()
        if key.endswith(".name") or value != defaults.get(key)
    }
    digest = hashlib.sha256((identity + json.dumps(chosen, sort_keys=True)).encode()).hexdigest()[:_DIGITS]
    folders = {path.parent for path in settings.data.sites.values() if path}
    source = settings.data.path or (folders.pop() if len(folders) == 1 else None)
    data = re.sub(r"\W+", "_", source.stem)[:30] if source and source.stem else settings.data.name
    return Path("runs") / f"{data}-{settings.method.name}-{digest}"


def naming_settings(settings: Settings) -> Flat:
    """Return what a run's name follows from."""
    flat = flatten(settings.as_dict())
    return {key: value for key, value in flat.items() if not may_change(key) or key in _FIXED_IN_THE_FIRST_RELEASE}


def fixed_settings(settings: Settings) -> Flat:
    return {key: value for key, value in flatten(settings.as_dict()).items() if not may_change(key)}


def check_usable(out: Path, settings: Settings) -> None:
    """Refuse a folder that holds a user's own files, or a run with other settings."""
    _check_is_ours(out)
    if CheckpointFolder(out / "checkpoint").exists():
        _check_unchanged(out, settings)


@contextmanager
def claim(out: Path, settings: Settings, identity: str = "") -> Iterator[None]:
    """Hold the folder for one run, and log into it. A refused run leaves its config.yaml as it was."""
    with lock_folder(out, holder="run"):
        config = out / "config.yaml"
        check_usable(out, settings)
        before = read_text(config) if config.exists() else None
        write_config(config, settings)
        write_text(out / _IDENTITY, identity)
        try:
            with logging_to(out / "train.log"):
                yield
        except InputError:
            if before:
                write_text(config, before)
            raise


def write_config(path: Path, settings: Settings) -> None:
    content = {"format_version": FORMAT_VERSION, "versions": package_versions(), **settings.as_dict()}
    write_text(path, yaml.safe_dump(content, sort_keys=False, allow_unicode=True))


def _check_is_ours(out: Path) -> None:
    config = out / "config.yaml"
    if config.is_file() and re.search(rb"^format_version:", config.read_bytes(), re.MULTILINE):
        return
    if taken := [name for name in _OWN_NAMES if (out / name).exists()]:
        raise InputError(
            f"{out} is not a run folder, and a run would overwrite {taken[0]} in it. Choose another --out."
        )


def _check_unchanged(out: Path, settings: Settings) -> None:
    before, now = fixed_settings(resolve_settings({}, out / "config.yaml")), fixed_settings(settings)
    keys = sorted(before.keys() | now.keys(), key=lambda key: (not key.endswith(".name"), key))
    changes = [
        f"{key} was {before.get(key, 'not set')} and is now {now.get(key, 'not set')}"
        for key in keys
        if before.get(key) != now.get(key)
    ]
    if changes:
        raise InputError(
            f"{out} holds a run with other settings: {short_list(changes)}. Restore them, or choose another --out."
        )


@contextmanager
def logging_to(path: Path) -> Iterator[None]:
    logger = logging.getLogger("fedlnl")
    handler = logging.FileHandler(private_log(path), encoding="utf-8")
    handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
    level = logger.level
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)
        handler.close()
