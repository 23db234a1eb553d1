"""Where settings come from: KEY=VALUE words, YAML files and Python values. Each becomes a flat map of dotted keys.

Values stay the text that was typed until a setting's type is known. YAML's own guesses would turn the classes `no`
and `010` into False and 8.
"""

import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import yaml

from common.errors import InputError
from common.files import check_format, read_text
from common.setting_keys import GROUPS, holds_list, holds_path, map_depth

Flat = dict[str, Any]

_NOTHING = ("", "null", "Null", "NULL", "None", "~")


class _TextLoader(yaml.BaseLoader):
    """Reads every value as text, and refuses a key that is given twice."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if isinstance(key.value, str) and key.value in seen:
                raise yaml.MarkedYAMLError(problem=f'"{key.value}" is set twice', problem_mark=key.start_mark)
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)


def from_words(words: Iterable[str]) -> Flat:
    flat: Flat = {}
    for word in words:
        key, equals, value = word.partition("=")
        if not equals or not key.strip():
            hint = f"For a config file, use --config {word}." if word.endswith((".yaml", ".yml")) else ""
            raise InputError(f'"{word}" is not a setting. Write KEY=VALUE, such as noise.rate=0.3. {hint}'.strip())
        flat |= from_values({key.strip().lstrip("+"): value})
    return flat


def load_yaml(path: Path) -> dict[str, Any]:
    try:
        content = yaml.load(read_text(path), _TextLoader) or {}
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise InputError(f"{path}{line}: {error.problem}. Correct the YAML there; indent with spaces.") from None
    except yaml.YAMLError:
        raise InputError(f"{path} is not YAML text. Save it again as plain UTF-8.") from None
    if not isinstance(content, dict):
        raise InputError(f'{path} must hold settings, one a line, such as "seed: 1".')
    return content


def from_file(path: Path) -> Flat:
    content = load_yaml(path)
    if not content:
        raise InputError(f"{path} holds no settings. Restore it, or leave out --config.")
    # A run's config.yaml has these two beside its settings.
    check_format(path, content.pop("format_version", 1))
    content.pop("versions", None)
    content.pop("sweep", None)  # for the command of that name
    return from_values(content, path.absolute().parent)


def from_values(values: Mapping[str, Any], base: Path | None = None) -> Flat:
    """Flatten nested settings. Relative paths start from `base`, or from the current folder."""
    flat: Flat = {}
    for key, value in flatten(values).items():
        key = f"{key}.name" if key in GROUPS else key
        if key in flat:
            raise InputError(f"{key} is set twice. Keep one.")
        flat[key] = _settle(key, value, base or Path.cwd())
    return flat


def flatten(values: Mapping[str, Any], prefix: str = "") -> Flat:
    flat: Flat = {}
    for key, value in values.items():
        inner = flatten(value, f"{prefix}{key}.") if isinstance(value, Mapping) else {f"{prefix}{key}": value}
        if twice := flat.keys() & inner.keys():
            raise InputError(f"{min(twice)} is set twice. Keep one.")
        flat |= inner
    return flat


def _settle(key: str, value: Any, base: Path) -> Any:
    if hasattr(value, "iloc"):
        return value  # a data frame or a series, which `settle_frames` saves
    depth = map_depth(key)
    if depth == 2 and value:
        return value  # a site's name for something, which may be "None"
    if value is None or (isinstance(value, str) and value.strip() in _NOTHING):
        return None
    if holds_path(key) and holds_list(key):
        several = isinstance(value, str) and value.startswith("[")
        paths = _as_list(key, value) if several else value if isinstance(value, list | tuple) else [value]
        return [_absolute(path, base) for path in paths]
    if holds_path(key):
        return _absolute(value, base)
    # A map's entry may also be one word, such as `number`.
    if holds_list(key) and isinstance(value, str) and (not depth or re.search("[,[]", value)):
        return _as_list(key, value)
    return value.strip() if isinstance(value, str) else value


def _absolute(path: Any, base: Path) -> Any:
    if not isinstance(path, str | os.PathLike):
        return path  # for the check of its type to explain
    return os.path.normpath(base / os.path.expanduser(path))  # noqa: PTH111 (Path's raises on an unknown user)


def _as_list(key: str, text: str) -> Any:
    try:
        return yaml.load(text if text.lstrip().startswith("[") else f"[{text}]", _TextLoader)
    except yaml.YAMLError:
        raise InputError(f"{key}={text} is not a list. Write it as [a,b,c], with odd names in quotes.") from None
