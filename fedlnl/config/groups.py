"""The Hydra groups in conf/: what can be chosen, and the defaults that follow from the choices."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, cast

from hydra import compose, initialize_config_dir
from hydra.core.global_hydra import GlobalHydra
from omegaconf import OmegaConf

from common.errors import InputError, suggest

# Found by its place, since `conf` is also what most Hydra users call a folder of their own.
CONF = Path(__file__).resolve().parents[2] / "conf"
GROUPS = ("method", "data", "model", "noise", "partition", "runtime")


def options(group: str) -> list[str]:
    return sorted(path.stem for path in (CONF / group).glob("*.yaml"))


def defaults_for(choices: Mapping[str, str]) -> dict[str, Any]:
    """Compose the defaults. Only checked names reach Hydra, whose grammar and interpolation never see users' text."""
    for group, name in choices.items():
        if name not in options(group):
            raise InputError(f'There is no {group} "{name}". {suggest(name, options(group))}')
    with _own_hydra():
        composed = compose("config", [f"{group}={name}" for group, name in choices.items()])
    defaults = cast(dict[str, Any], OmegaConf.to_container(composed))
    if "experiment" in choices:
        # An experiment's constants are for its own choices, which the user may have replaced.
        for group in GROUPS:
            keys = _keys(group, defaults[group]["name"])
            defaults[group] = {key: value for key, value in defaults[group].items() if key in keys}
    return defaults


def _keys(group: str, name: str) -> set[str]:
    return set(map(str, OmegaConf.load(CONF / group / f"{name}.yaml")))


def choices_with_key(group: str, key: str) -> list[str]:
    return [name for name in options(group) if key in _keys(group, name)]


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
