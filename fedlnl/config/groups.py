"""The choices and the experiments in conf/, and the defaults that follow from them."""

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

from client.trainers import TRAINERS
from common.errors import InputError, suggest
from common.files import read_text
from common.plugins import METHODS, MODELS, Installed
from common.sections import Mark, MethodOptions, keys_of, marked
from common.setting_keys import SECTIONS
from common.settings import Settings
from server.strategies import STRATEGIES

# Found by its place, since `conf` is also what most Hydra users call a folder of their own.
CONF = Path(__file__).resolve().parents[2] / "conf"
_PLUG_INS = {"method": Installed(METHODS), "model": Installed(MODELS)}


def options(group: str) -> list[str]:
    return sorted({*_own_options(group), *_PLUG_INS.get(group, ())})


def _own_options(group: str) -> list[str]:
    return [path.stem for path in (CONF / group).glob("*.yaml")]


def defaults_for(choices: Mapping[str, str]) -> dict[str, Any]:
    """Return each key's own default, or the experiment's value. Hydra's grammar never sees users' text."""
    for group, name in choices.items():
        if name not in options(group):
            raise InputError(f'There is no {group} "{name}". {suggest(name, options(group))}')
    foreign: dict[str, Any] = {
        group: {"name": name} for group, name in choices.items() if name not in _own_options(group)
    }
    preset = _compose(tuple(sorted(each for each in choices.items() if each[0] not in foreign))) | foreign
    for_method = preset.get("by_method", {}).get(preset["method"]["name"], {})
    defaults = {key: preset.get(key, default) for key, default in keys_of(Settings).items()}
    for section in SECTIONS:
        given = preset.get(section, {}) | for_method.get(section, {})
        # An experiment's values are for its own choices, which the user may have replaced.
        defaults[section] = {key: given.get(key, each) for key, each in _keys(section, given.get("name", "")).items()}
    return copy.deepcopy(defaults)


def method_options(name: str) -> list[type[MethodOptions]]:
    return [STRATEGIES[name].Options, TRAINERS[name].Options]


def retired_defaults(method: str) -> dict[str, Any]:
    return {key: keys_of(each)[key] for each in method_options(method) for key in marked(each, Mark.RETIRED)}


@cache
def _keys(section: str, choice: str) -> dict[str, Any]:
    if section != "method":
        keys = keys_of(SECTIONS[section], choice)
    elif choice in _own_options(section):
        keys = keys_of(STRATEGIES[choice].Options) | keys_of(TRAINERS[choice].Options)
    else:
        path = _PLUG_INS[section][choice].config
        keys = (yaml.safe_load(read_text(Path(path))) if path else None) or {}
    return {**keys, "name": choice} if choice else keys


def sweep_of(experiment: str) -> dict[str, Any]:
    """Return what a preset sweeps over."""
    defaults_for({"experiment": experiment})
    return dict(_compose((("experiment", experiment),)).get("sweep", {}))


@cache
def _compose(choices: tuple[tuple[str, str], ...]) -> dict[str, Any]:
    with _own_hydra():
        composed = compose("config", [f"{group}={name}" for group, name in choices])
    return cast(dict[str, Any], OmegaConf.to_container(composed))


def choices_with_key(group: str, key: str) -> list[str]:
    return [name for name in sorted(_own_options(group)) if key in _keys(group, name)]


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
