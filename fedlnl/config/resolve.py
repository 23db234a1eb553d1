"""Merge the defaults, a file and overrides, and check the result before any work starts.

Nothing here reads data. What needs to is the next step, in complete.py.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from common.errors import InputError, suggest
from common.setting_keys import GROUPS, SECTIONS, map_depth, owner_of
from common.settings import MethodSettings, Settings
from fedlnl.config.groups import choices_with_key, defaults_for, method_options, retired_defaults
from fedlnl.config.sources import Flat, flatten, from_file
from fedlnl.config.text import for_text
from server.strategies import PRIVATE_STRATEGIES, STRATEGIES
from server.strategies.fedavg import Strategy

_ROUNDS = "federation.rounds"
_AUTO_STEPPING, _AUTO_SOLVING = "fedlnl_plus", "fedlnl_linear"


def resolve_settings(overrides: Flat, file: Path | None = None, stored: Flat | None = None) -> Settings:
    """Later sources win: the defaults, then the experiment, then the file or a draft `stored`, then the overrides.

    `method=auto` is fedlnl_linear for a linear model, unless settings ask for steps, and otherwise fedlnl_plus.
    """
    stored, overrides = for_text(from_file(file) if file else stored or {}, overrides)
    if (stored | overrides).get("method.name") != "auto":
        return _merge(stored, overrides, file)
    settings = _merge(stored, overrides | {"method.name": _AUTO_STEPPING}, file)
    # A file's `train` keys do not count, since `init` always writes them.
    own = stored if stored.get("method.name") in (None, "auto", _AUTO_STEPPING) else {}
    for_steps = {key for key in own | overrides if key.startswith("method.")}
    for_steps |= {key for key in overrides if key.startswith(("train.", "federation.server_optimizer"))}
    if for_steps - {"method.name", "train.init_from"} or not settings.model.is_linear:
        return settings
    return _merge(stored, overrides | {"method.name": _AUTO_SOLVING}, file)


def with_method_left_open(settings: Settings, file: Path) -> Settings:
    """Undo what `method: auto` in the file decided, for a copy of the settings that is to be overridden later."""
    if not STRATEGIES[settings.method.name].rounds_needed or from_file(file).get("method.name") != "auto":
        return settings
    federation = resolve_settings({"method.name": _AUTO_STEPPING}, file).federation
    return settings.model_copy(update={"method": MethodSettings(name="auto"), "federation": federation})


def _merge(stored: Flat, overrides: Flat, file: Path | None) -> Settings:
    choices = _choices(stored | overrides)
    merged = defaults_for(choices)
    for key, value in stored.items():
        if _keeps_stored_key(key, stored, merged):
            _assign(merged, key, value, f"{file}: " if file else "")
    method = merged["method"]["name"]
    # A method that needs a fixed number of rounds ignores the number that a file has for another method.
    if (own := STRATEGIES[method].rounds_needed) and not (stored.get("method.name") == method and _ROUNDS in stored):
        merged["federation"]["rounds"] = own
    for key, value in overrides.items():
        _assign(merged, key, value, "")
    settings = check_settings(merged)
    if settings.privacy.epsilon and (most := PRIVATE_STRATEGIES.get(method, Strategy).rounds_needed):
        merged["federation"]["rounds"] = min(most, settings.federation.rounds)  # by then the budget is spent
        return check_settings(merged)
    return settings


def _keeps_stored_key(key: str, stored: Flat, merged: dict[str, Any]) -> bool:
    """When an override replaces a file's choice, only the keys that both choices share stay.

    Two methods share none: each has its own, whatever their names.
    """
    group = key.partition(".")[0]
    before = stored.get(f"{group}.name") if group in GROUPS else None
    before = _AUTO_STEPPING if (group, before) == ("method", "auto") else before
    return (
        before is None or before == merged[group]["name"] or (group != "method" and key.split(".")[1] in merged[group])
    )


def check_settings(values: dict[str, Any]) -> Settings:
    with _explaining("method."):
        method = dict(values["method"])
        for options in method_options(method["name"]):
            method |= options.model_validate(method).model_dump(mode="json", exclude_unset=True)
        for key, default in retired_defaults(method["name"]).items():
            if method.get(key) == default:
                del method[key]
    with _explaining(""):
        return Settings.model_validate(values | {"method": method})


def _choices(given: Flat) -> dict[str, str]:
    choices = {group: str(given[f"{group}.name"]) for group in GROUPS if given.get(f"{group}.name") is not None}
    if "noise.name" in given:
        choices.setdefault("noise", "none")
    experiment = given.get("experiment", "demo" if choices.get("data", "digits") == "digits" else None)
    return choices if experiment in (None, "none") else choices | {"experiment": str(experiment)}


def _assign(merged: dict[str, Any], key: str, value: Any, source: str) -> None:
    if key == "experiment" or key.removesuffix(".name") in GROUPS:
        return
    if _assign_in_map(merged, key, value):
        return
    section, dot, name = key.rpartition(".")
    target = merged.get(section) if dot else merged
    if isinstance(target, dict) and isinstance(target.get(name), dict) and value is None:
        return  # a heading with nothing under it
    if not isinstance(target, dict) or name not in target or isinstance(target[name], dict):
        raise InputError(source + _explain_unknown(key, merged))
    target[name] = value


def _assign_in_map(merged: dict[str, Any], key: str, value: Any) -> bool:
    """Set a key such as data.columns.<name>, where the name is any text. Return whether the key is of that sort."""
    parts = key.split(".", 1 + map_depth(key))
    if len(parts) < 3 or (target := merged[parts[0]].get(parts[1])) is None:
        return False
    for part in parts[2:-1]:
        target = target.setdefault(part, {})
    if value is None and owner_of(key) != "data.sites":  # a site without a path is still a site
        target.pop(parts[-1], None)
    else:
        target[parts[-1]] = value
    return True


def _explain_unknown(key: str, merged: dict[str, Any]) -> str:
    group, _, name = key.partition(".")
    if map_depth(key) and name in merged[group]:
        return f"{key} needs a name for each entry. Write {key}.NAME=VALUE."
    if (
        group in GROUPS
        and (takers := choices_with_key(group, name.partition(".")[0]))
        and name.partition(".")[0] not in merged[group]
    ):
        remedy = " or ".join(f"{group}={taker}" for taker in takers)
        return f"{key} does not apply to {group}={merged[group]['name']}. Leave it out, or choose {remedy}."
    known = [each.removesuffix(".name") for each in flatten(merged)] + ["experiment"]
    last = key.rpartition(".")[2].casefold()
    same_ending = [each for each in known if each.rpartition(".")[2] == last]
    if entry := name.partition(".")[2]:  # such as data.site.north
        known += [f"data.{each}.{entry}" for each in merged["data"] if map_depth(f"data.{each}")]
    if group in GROUPS:
        known = [each for each in known if each.startswith(f"{group}.")] or known
    hint = f'Did you mean "{same_ending[0]}"?' if len(same_ending) == 1 else suggest(key, known)
    return f'There is no setting "{key}". {hint}'


@contextmanager
def _explaining(prefix: str) -> Iterator[None]:
    try:
        yield
    except ValidationError as error:
        raise InputError(_explain_invalid(error, prefix)) from None


def _explain_invalid(error: ValidationError, prefix: str) -> str:
    def key_of(fault: Any) -> str:
        nested = not prefix and fault["loc"][0] in SECTIONS
        parts = [str(part) for part in fault["loc"]]
        return prefix + ".".join(parts[: (2 + map_depth(".".join(parts))) if nested else 1])

    first = error.errors()[0]
    if first["type"] == "value_error":
        return str(first["ctx"]["error"])
    # A setting that takes "auto" or a number fails once for each.
    faults = [fault for fault in error.errors() if key_of(fault) == key_of(first)]
    wanted = " or ".join(re.sub(r"^Input should be |, unable to .*|, got .*", "", fault["msg"]) for fault in faults)
    value = "null" if first["input"] is None else first["input"]
    hint = ""
    if len(faults) == 1 and first["type"] == "literal_error":
        nearest = suggest(str(value), re.findall(r"'(.*?)'", first["ctx"]["expected"]))
        hint = f" {nearest}" if nearest.startswith("Did") else ""
    elif re.fullmatch(r"\d+,\d+", str(value)):
        hint = " Give one value, with a point for decimals."
    return f"{key_of(first)}={value} is not valid: it must be {wanted}.{hint}"
