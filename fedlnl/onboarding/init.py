"""`init` and `describe`: the files that they write, and what they say about them."""

import itertools
import os
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NoReturn

import yaml

from common.data.index import LABEL_NAMES
from common.data.labels import several_labels_notes
from common.data.names import fold_column
from common.data.problems import Problem
from common.data.profile import Profile, site_name
from common.data.reading import Reading
from common.errors import InputError, count, short_list
from common.files import codec_name, write_text
from common.kinds import describe
from common.settings import check_site_name
from fedlnl.config.draft import describe_alike, draft_data, draft_training
from fedlnl.config.draft_classes import settle_blank_labels
from fedlnl.onboarding.options import check_obeyed, encodings_by_path, reading_keys, with_options
from fedlnl.onboarding.profile import hide_rare_labels, is_profile, load_profile, profile_text
from fedlnl.onboarding.summary import config_summary, profile_summary, remarks
from fedlnl.onboarding.trial import settings_of, try_on

_HEADING = """\
# Drafted by `fedlnl init`. Paths start from this file. To apply a review, run `fedlnl apply`, or add under `data`:
#   corrections:
#     {site}: corrections-{site}.csv
"""
_SOLVED = """\
# `method: auto` solves this linear model in 15 rounds. The rounds and `train` below are for another model or method.
"""
_FROZEN_TEXT = """\
# The rounds and `train` suit a frozen encoder. To fine-tune it at its own pace, add model.frozen=false to the command.
"""
_IN_THE_NOTES = ("respelled_label", "blank_label", "merged_category", "rare_category")
_MENDED_LATER = ("not_a_number", "not_a_date", "ambiguous_number", "blank_id", "repeated_id", "unknown_label")
"""Faults of single cells. The draft is sound, and scripts rely on getting it before they mend or override."""


def write_profile(path: Path, label: str | None, id_column: str | None, out: Path, **options: Any) -> str:
    profile = describe(path, _reading(label, id_column, options))
    notes = [*profile.notes, *several_labels_notes(profile.labels, str(path))]
    (profile,) = settle_blank_labels([profile], notes)
    profile = hide_rare_labels(profile)
    if hidden := profile.rows_with_hidden_labels:
        notes.append(f"The profile leaves out the labels of {count(hidden, 'row')}, which are too rare to show.")
    kept = _save(out, profile_text(profile, out), [path])
    done = f"Wrote {out}. Read it, then send it to the coordinator."
    return "\n".join([profile_summary(profile), *remarks(notes), *kept, done])


def write_config(
    paths: Sequence[Path],
    test: Path | None,
    label: str | None,
    id_column: str | None,
    out: Path,
    site_encodings: Mapping[str, str] | None = None,
    **options: Any,
) -> str:
    reading = _reading(label, id_column, options)
    if test is None and len(paths) > 1:
        test = next((path for path in paths if site_name(path).casefold() == "test"), None)
    site_paths, inputs = [path for path in paths if path != test], [*paths, *filter(None, [test])]
    if not site_paths:
        raise InputError(f"{test} is the test set, which leaves no site. Give the sites' data too.")
    encodings = encodings_by_path(site_encodings or {}, site_paths, test)
    profiles, raw = _profiles([*site_paths, *filter(None, [test])], reading, encodings)
    sites = _name_sites({path: profiles[path] for path in site_paths})
    profiles |= sites | ({test: profiles[test].model_copy(update={"site": "test"})} if test else {})
    draft = draft_data(list(sites.values()), profiles[test] if test else None)
    check_obeyed(reading, list(profiles.values()), draft.data)
    if not reading.label and (guess := draft.data.get("label")) and fold_column(guess) not in LABEL_NAMES and raw:
        draft.notes.append(
            f'"{guess}" is taken as the label for its place and its few values. If it is not, use --label.'
        )

    def located(path: Path | None) -> str | None:
        return Path(os.path.relpath(path, out.parent)).as_posix() if path in raw else None

    places = {"sites": {profile.site: located(path) for path, profile in sites.items()}, "test": located(test)}
    how = reading_keys(reading, list(profiles.values()), draft.data["name"])
    training = draft_training([site.rows for site in sites.values()], draft.data)
    config = {"data": {"name": draft.data["name"], **places, **how, **draft.data}, **training}
    text = _HEADING.format(site=next(iter(sites.values())).site) + (_SOLVED if "method" in training else "")
    text += _FROZEN_TEXT * (training["model"]["name"] == "sentence")
    text += yaml.dump(config, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=110)

    settings = settings_of(text, out.name)
    problems = try_on({profiles[path].site: path for path in raw}, settings)
    warnings = [*draft.warnings, *(each.message for each in problems.of("warning") if each.kind not in _IN_THE_NOTES)]
    said = config_summary(config, settings.model, list(sites.values()))
    said += ["", *listed] if (listed := remarks(draft.notes, warnings)) else []
    if any(each.kind not in _MENDED_LATER for each in problems.of("error")):
        _refuse(problems.of("error"), text, out, inputs)
    step = f"at each site, fedlnl check DATA --config {out}"
    if errors := problems.of("error"):
        said += ["", "Not ready to train:", *_causes(errors)]
        step = f"settle that, then run fedlnl check DATA --config {out}"
    elif all(map(located, sites)):
        step = f"fedlnl train --config {out}"
    return "\n".join([*said, "", *_save(out, text, inputs), f"Wrote {out}. Next: {step}"])


def _reading(label: str | None, id_column: str | None, options: Mapping[str, Any]) -> Reading:
    reading = Reading(label=label, id=id_column, **options)
    codec_name(reading.encoding or "utf-8")  # which refuses a wrong name, even if no file is text
    if label and fold_column(label) in map(fold_column, filter(None, (reading.id, reading.group))):
        raise InputError(f'"{label}" is the label, so it cannot be --id or --group too. Name another column.')
    return reading


def _profiles(
    paths: Sequence[Path], reading: Reading, encodings: Mapping[Path, str]
) -> tuple[dict[Path, Profile], list[Path]]:
    """Return each path's profile, and the paths that are data and not profiles."""
    raw = [path for path in paths if not is_profile(path)]
    described = dict(zip(raw, describe_alike(raw, reading, None, encodings), strict=True))
    profiles = {path: described.get(path) or with_options(load_profile(path), reading) for path in paths}
    return profiles | {
        path: profiles[path].model_copy(update={"encoding": own}) for path, own in encodings.items()
    }, raw


def _causes(errors: Sequence[Problem]) -> list[str]:
    """Return the first error of each kind, and the options of `init` that settle some."""
    firsts = {kind: next(each.message for each in errors if each.kind == kind) for kind in {e.kind: 0 for e in errors}}
    keys = [key for key in ("decimal", "date_order") if any(f"data.{key}" in each for each in firsts.values())]
    return [*firsts.values(), *(f"In `init`, data.{key} is the option --{key.replace('_', '-')}." for key in keys)]


def _refuse(errors: Sequence[Problem], text: str, out: Path, inputs: Sequence[Path]) -> NoReturn:
    """Some remedies are edits of the config, so the draft is kept, under a name that nobody takes for it."""
    kept = _save(draft := out.with_name(f"{out.stem}.draft{out.suffix}"), text, inputs)
    lines = [
        f"{out} is not written, because `fedlnl check` would refuse this data with it.",
        *_causes(errors),
        *kept,
        f"Run `init` again once that is settled, or edit the draft in {draft}. "
        f"`fedlnl check DATA --config {draft}` lists every problem.",
    ]
    raise InputError("\n".join(lines))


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
