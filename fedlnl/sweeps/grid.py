"""From `KEY=A,B` words and a preset's `sweep` section to the runs that they stand for."""

import hashlib
import itertools
import json
import math
import os
import re
import shlex
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from common.errors import InputError
from common.setting_keys import GROUPS, holds_list, holds_path
from common.settings import DataSettings, Settings
from fedlnl.config.complete import complete_settings
from fedlnl.config.groups import choices_with_key, retired_defaults, sweep_of
from fedlnl.config.resolve import resolve_settings
from fedlnl.config.sources import Flat, flatten, from_values, from_words, load_yaml
from fedlnl.run_folder import naming_settings

MAX_RUNS = 10_000

Axes = dict[str, list[Any]]
Case = tuple[str, Axes]

_PART = re.compile(r"""(?:\[[^]]*]|'[^']*'|"[^"]*"|\\,|[^,])+""")
_RANGE = re.compile(r"range\((\d+)(?:, ?(\d+))?\)")


@dataclass(frozen=True)
class PlannedRun:
    name: str
    """Of its folder. It follows from the settings and the data, so a changed config never meets an old result."""
    case: str
    """The preset's title for its column, if it has one."""
    settings: Settings


def plan_runs(words: Sequence[str], config: Path | None) -> list[PlannedRun]:
    """Check every combination. The runs go seed by seed, so that a sweep cut short has whole tables."""
    typed = _axes(words)
    grid, cases = _grid_of(typed, config)
    cases = _chosen_cases(cases, typed.pop("case", None))
    axes = {_key(key): _values(key, values) for key, values in grid.items()} | typed
    if (total := sum(math.prod(map(len, (axes | own | typed).values())) for _, own in cases)) > MAX_RUNS:
        raise InputError(f"This sweep has {total:,} combinations, and the limit is {MAX_RUNS:,}. Split it.")
    runs, drafted = dict[str, PlannedRun](), dict[str, DataSettings]()
    used, swept = set[str](), [key for key, values in axes.items() if len(values) > 1]
    for title, given in _combinations(cases, axes, typed):
        applicable = _applicable(given, config)
        used |= applicable.keys()
        settings = resolve_settings(applicable, config)
        if (data := settings.data.model_dump_json()) not in drafted:  # a table is profiled once, not for every run
            drafted[data] = complete_settings(settings).data
        settings = settings.model_copy(update={"data": drafted[data]})
        name = _name(settings, swept)
        runs.setdefault(name, PlannedRun(name, title, settings))
    if unused := {key: values[0] for key, values in typed.items() if key not in used}:
        resolve_settings(applicable | from_values(unused), config)  # which explains what they do not apply to
    return sorted(runs.values(), key=lambda run: run.settings.seed)


def _key(key: str) -> str:
    key = key.strip().lstrip("+")
    return f"{key}.name" if key in GROUPS else key


def _axes(words: Sequence[str]) -> Axes:
    from_words(word for word in words if "=" not in word or word.startswith("="))  # which explains them
    return {_key(key): _values(key, text) for key, _, text in (word.partition("=") for word in words)}


def _values(key: str, text: Any) -> list[Any]:
    """Split at commas, except in brackets or quotes, after a backslash, in a list and in the path of a file."""
    if not isinstance(text, str):
        return list(text) if isinstance(text, list) else [text]
    if bounds := _RANGE.fullmatch(text.strip()):
        numbers = range(*(int(bound) for bound in bounds.groups() if bound))
        if not 0 < len(numbers) <= MAX_RUNS:
            raise InputError(f"{key}={text} must hold 1 to {MAX_RUNS:,} numbers. It ends before its last bound.")
        return list(numbers)
    is_list = holds_list(key) and not holds_path(key) and "[" not in text
    if is_list or ("," in text and os.path.exists(text)):  # noqa: PTH110 (Path's raises on a long name)
        return [text]
    if re.fullmatch(r"0,\d+(,0,\d+)*", text) and key.endswith((".rate", ".lr")) and text != "0,1":
        raise InputError(f"{key}={text} looks like decimal commas. Commas part the values, so write 0.2,0.4.")
    parts = (re.sub(r"""^(['"])(.*)\1$""", r"\2", part.strip()) for part in _PART.findall(text))
    return list(dict.fromkeys(part.replace("\\,", ",") for part in parts)) or [""]


def _grid_of(typed: Axes, config: Path | None) -> tuple[dict[str, Any], list[Case]]:
    """Return the axes and the cases in the `sweep` section of the config file, or else of the preset."""
    stored = load_yaml(config) if config else {}
    experiments = typed.get("experiment", [stored.get("experiment")])
    if len(experiments) > 1:
        raise InputError("A sweep takes one experiment. Run each into a folder of its own.")
    grid = stored.get("sweep") or (sweep_of(experiments[0]) if experiments[0] not in (None, "none") else {})
    try:
        axes = dict(grid)
        listed = axes.pop("cases", None) or [""]
        titled = listed.items() if isinstance(listed, dict) else [("", words) for words in listed]
        return flatten(axes), [(title, _axes(shlex.split(words))) for title, words in titled]
    except InputError:
        raise
    except (ValueError, TypeError, AttributeError):
        raise InputError(f"{config}: `sweep` holds KEY: [VALUES], and under `cases` TITLE: KEY=VALUE words.") from None


def _chosen_cases(cases: Sequence[Case], wanted: Sequence[str] | None) -> list[Case]:
    titles = [title for title, _ in cases if title]
    for title in wanted or ():
        if title not in titles:
            raise InputError(f'There is no case "{title}". This sweep has: {", ".join(titles) or "none"}.')
    return [case for case in cases if not wanted or case[0] in wanted]


def _combinations(cases: Sequence[Case], axes: Axes, typed: Axes) -> Iterator[tuple[str, Flat]]:
    """A case wins over the preset's axes, and typed words over both. A case that they change loses its title."""
    for title, own in cases:
        merged = axes | own | typed
        changed = {key for key in own.keys() & typed.keys() if own[key] != typed[key]} - {"method.name", "seed"}
        for values in itertools.product(*merged.values()):
            yield "" if changed else title, from_values(dict(zip(merged, values, strict=True)))


def _applicable(given: Flat, config: Path | None) -> Flat:
    """Drop the keys of other choices, so that `noise=none,pair noise.rate=0.2,0.4` makes three runs."""
    with suppress(InputError):
        resolve_settings(given, config)
        return given
    choosing = {key: value for key, value in given.items() if key.removesuffix(".name") in (*GROUPS, "experiment")}
    chosen = resolve_settings(choosing, config).as_dict()

    def belongs_elsewhere(key: str) -> bool:
        group, _, name = key.partition(".")
        name = name.partition(".")[0]
        takers = choices_with_key(group, name) if group in GROUPS and name not in chosen[group] else []
        return bool(takers) and chosen[group]["name"] not in takers

    return {key: value for key, value in given.items() if not belongs_elsewhere(key)}


def _name(settings: Settings, swept: Sequence[str]) -> str:
    flat = flatten(settings.as_dict())
    identity = naming_settings(settings) | {key: flat.get(key) for key in ("federation.rounds", *swept) if key in flat}
    # So that a sweep which an earlier release began keeps its runs.
    identity = flatten(retired_defaults(settings.method.name), "method.") | identity
    if settings.federation.server_optimizer == "auto":
        identity.pop("federation.server_optimizer", None)
    if not settings.privacy.has_cohort:
        identity = {key: value for key, value in identity.items() if not key.startswith("privacy.") or key in swept}
    for key, value in identity.copy().items():
        if value and holds_path(key):
            identity[f"{key} holds"] = [
                _content(Path(path)) for path in (value if isinstance(value, list) else [value])
            ]
    digest = hashlib.sha256(json.dumps(identity, sort_keys=True).encode()).hexdigest()[:10]
    return f"{settings.method.name}-seed{settings.seed}-{digest}"


def _content(path: Path) -> str:
    """Stand for a file's bytes. A folder may hold a million files, so only its path counts."""
    return _digest(path, path.stat().st_mtime_ns) if path.is_file() else ""


@cache
def _digest(path: Path, modified: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
