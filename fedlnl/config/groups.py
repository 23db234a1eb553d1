"""The Hydra groups in conf/: what can be chosen, and the defaults that follow from the choices."""

import copy
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any, cast

import yaml
from hydra import compose, initialize_config_dir
from hydra.core.global_hydra import GlobalHydra
from omegaconf import OmegaConf

from common.errors import InputError, suggest
from common.files import read_text
from common.plugins import METHODS, MODELS, Installed
from fedlnl.config.retired import retired_defaults

# Found by its place, since `conf` is also what most Hydra users call a folder of their own.
CONF = Path(__file__).resolve().parents[2] / "conf"
GROUPS = ("method", "data", "model", "noise", "partition", "runtime")
_PLUG_INS = {"method": Installed(METHODS), "model": Installed(MODELS)}


def options(group: str) -> list[str]:
    return sorted({*_own_options(group), *_PLUG_INS.get(group, ())})


def _own_options(group: str) -> list[str]:
    return [path.stem for path in (CONF / group).glob("*.yaml")]


def defaults_for(choices: Mapping[str, str]) -> dict[str, Any]:
    """Compose the defaults. Only checked names reach Hydra, whose grammar and interpolation never see users' text."""
    for group, name in choices.items():
        if name not in options(group):
            raise InputError(f'There is no {group} "{name}". {suggest(name, options(group))}')
    foreign = {group: name for group, name in choices.items() if name not in _own_options(group)}
    defaults = copy.deepcopy(
        _compose(tuple(sorted((group, name) for group, name in choices.items() if group not in foreign)))
    )
    defaults |= {group: dict(_defaults_of(group, name)) for group, name in foreign.items()}
    defaults.pop("sweep", None)
    defaults["method"] |= retired_defaults(defaults["method"]["name"])
    for section, values in defaults.pop("by_method", {}).get(defaults["method"]["name"], {}).items():
        defaults[section] |= values
    # An experiment's constants are for its own choices, which the user may have replaced.
    for group in GROUPS:
        keys = _defaults_of(group, defaults[group]["name"])
        defaults[group] = {key: value for key, value in defaults[group].items() if key in keys}
    return defaults


def sweep_of(experiment: str) -> dict[str, Any]:
    """Return what a preset sweeps over."""
    defaults_for({"experiment": experiment})
    return dict(_compose((("experiment", experiment),)).get("sweep", {}))


@cache
def _compose(choices: tuple[tuple[str, str], ...]) -> dict[str, Any]:
    with _own_hydra():
        composed = compose("config", [f"{group}={name}" for group, name in choices])
    return cast(dict[str, Any], OmegaConf.to_container(composed))


@cache
def _defaults_of(group: str, name: str) -> dict[str, Any]:
    path: Path | None = CONF / group / f"{name}.yaml"
    if name not in _own_options(group):
        path = getattr(_PLUG_INS[group][name], "config", None)
    stored = yaml.safe_load(read_text(Path(path))) if path else None
    return {**(stored or {}), **(retired_defaults(name) if group == "method" else {}), "name": name}


def choices_with_key(group: str, key: str) -> list[str]:
    return [name for name in sorted(_own_options(group)) if key in _defaults_of(group, name)]


@contextmanager
def _own_hydra() -> Iterator[None]:
    """Hydra is a singleton, and the caller may be a Hydra application itself."""
    callers = GlobalHydra.instance().hydra
    GlobalHydra.instance().clear()
    try:
        with initialize_config_dir(str(CONF), version_base="1.3"):
            yield
    finally:
        GlobalHydra.instance().hydra = callers
