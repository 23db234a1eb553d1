"""`init` and `describe`: the files that they write, and what they say about them."""

import itertools
import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import yaml

from common.data.index import LABEL_NAMES
from common.data.names import fold_column
from common.data.profile import Draft, Profile, site_name
from common.data.reading import Reading
from common.errors import InputError, count, short_list
from common.files import write_text
from common.kinds import FILE_KINDS, describe
from common.settings import check_site_name
from fedlnl.config.draft import describe_alike, draft_data, draft_training
from fedlnl.onboarding.profile import hide_rare_labels, is_profile, load_profile, profile_text

_HEADING = """\
# Drafted by `fedlnl init`. Paths start from this file. To apply a review, run `fedlnl apply`, or add under `data`:
#   corrections:
#     {site}: corrections-{site}.csv
"""
_SOLVED = """\
# `method: auto` solves this linear model in 15 rounds. The rounds and `train` below are for another model or method.
"""


def write_profile(path: Path, label: str | None, id_column: str | None, out: Path, **options: Any) -> str:
    reading = Reading(label=label, id=id_column, **options)
    profile = hide_rare_labels(describe(path, reading))
    kept = _save(out, profile_text(profile, out), [path])
    columns = [f'the label is "{profile.label_column}"'] if profile.label_column else []
    columns += [f'the id is "{profile.id_column}"'] if profile.id_column else []
    guesses = (
        f"{profile.site}: {', '.join([count(profile.rows, 'row'), count(len(profile.labels), 'label'), *columns])}."
    )
    return "\n".join([guesses, *kept, f"Wrote {out}. Read it, then send it to the coordinator."])


def write_config(
    paths: Sequence[Path], test: Path | None, label: str | None, id_column: str | None, out: Path, **options: Any
) -> str:
    reading = Reading(label=label, id=id_column, **options)
    if test is None and len(paths) > 1:
        test = next((path for path in paths if site_name(path).casefold() == "test"), None)
    site_paths = [path for path in paths if path != test]
    raw = [path for path in (*site_paths, *filter(None, [test])) if not is_profile(path)]
    described = dict(zip(raw, describe_alike(raw, reading, None), strict=True))
    sites = _name_sites({path: described.get(path) or load_profile(path) for path in site_paths})
    test_profile = (described.get(test) or load_profile(test)).model_copy(update={"site": "test"}) if test else None
    draft = draft_data(list(sites.values()), test_profile)
    if not reading.label and (guess := draft.data.get("label")) and fold_column(guess) not in LABEL_NAMES and described:
        draft.notes.append(
            f'"{guess}" is taken as the label for its place and its few values. If it is not, use --label.'
        )

    def located(path: Path | None) -> str | None:
        return Path(os.path.relpath(path, out.parent)).as_posix() if path in described else None

    places = {"sites": {profile.site: located(path) for path, profile in sites.items()}, "test": located(test)}
    training = draft_training(list(sites.values()), draft.data)
    config = {"data": {"name": draft.data["name"], **places, **draft.data}, **training}
    heading = _HEADING.format(site=next(iter(sites.values())).site)
    heading += _SOLVED if "method" in training else ""
    kept = _save(
        out, heading + yaml.dump(config, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=110), paths
    )
    step = (
        f"fedlnl train --config {out}"
        if all(map(located, sites))
        else f"at each site, fedlnl check DATA --config {out}"
    )
    return "\n".join([*_guesses(config, draft, list(sites.values())), "", *kept, f"Wrote {out}. Next: {step}"])


def _name_sites(profiles: dict[Path, Profile]) -> dict[Path, Profile]:
    """Files that are all called data.csv are told apart by their folders."""
    uses = Counter(profile.site.casefold() for profile in profiles.values())
    names = {
        path: site_name(path.absolute().parent) if uses[profile.site.casefold()] > 1 else profile.site
        for path, profile in profiles.items()
    }
    if len({name.casefold() for name in names.values()}) < len(names):
        raise InputError(f"Two sites would have the same name, among {short_list(profiles)}. Rename one.")
    for path, name in names.items():
        try:
            check_site_name(name)
        except ValueError as error:
            raise InputError(f"{path}: {error} Rename it.") from None
    return {path: profile.model_copy(update={"site": names[path]}) for path, profile in profiles.items()}


def _guesses(config: dict[str, Any], draft: Draft, sites: list[Profile]) -> list[str]:
    data, model = config["data"], config["model"]
    steps = f"{config['federation']['rounds']} rounds of {count(config['train']['epochs'], 'epoch')}"
    guesses = {
        "Data": "",  # first, and filled in by the kind
        "Sites": short_list((f"{site.site} ({count(site.rows, 'row')})" for site in sites), 12),
        "Test set": data["test"] or "none, so each site holds out a tenth; add one with --test",
        "Classes": f"{len(data['classes'])}: {short_list(data['classes'], 12)}",
        "Label column": data.get("label"),
        "Id column": data.get("id"),
        **FILE_KINDS[data["name"]].guesses(data),
        "Model": f"{model['backbone']}, frozen, with a trained head" if "backbone" in model else model["name"],
        "Training": "solved from sums, by fedlnl_linear" if "method" in config else steps,
    }
    lines = [f"{name:<14}{value}" for name, value in guesses.items() if value]
    return [*lines, "", *(f"Note: {note}" for note in draft.notes)] if draft.notes else lines


def _save(out: Path, text: str, inputs: Sequence[Path]) -> list[str]:
    """Write the file. One that is there already may have been edited, so it is kept under another name."""
    if out.is_dir() or any(out.resolve() == path.resolve() for path in inputs):
        raise InputError(f"--out {out} is a folder, or one of the inputs. Give the name of a new file.")
    kept = []
    if out.exists() and out.read_bytes() != text.encode():
        backups = (out.with_name(f"{out.name}.{number}.bak") for number in itertools.count(1))
        kept.append(f"The earlier {out.name} is now {out.rename(next(b for b in backups if not b.exists())).name}.")
    write_text(out, text)
    return kept


class _Dumper(yaml.SafeDumper):
    """Writes a list on one line, and a mapping on several."""

    def ignore_aliases(self, data: Any) -> bool:
        return True


_Dumper.add_representer(list, lambda dumper, items: dumper.represent_sequence("tag:yaml.org,2002:seq", items, True))
