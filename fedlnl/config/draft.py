"""Draft the shared config from the sites' profiles, and say what was guessed."""

import math
from collections.abc import Iterable, Mapping, Sequence
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from common.data.names import NameIndex, check_classes, fold_column
from common.data.profile import FEWEST_ROWS_SHOWN, Draft, Profile, add_counts
from common.data.reading import Reading
from common.errors import InputError, count, short_list
from common.kinds import FILE_KINDS, describe

# A model and its matrix need some thousands of steps to settle, however few rows a site has.
_STEPS_IN_ALL, _MOST_STEPS_IN_A_VISIT = 4000, 400
_FEWEST_ROUNDS, _MOST_ROUNDS = 20, 300


def draft_data(sites: Sequence[Profile], test: Profile | None = None) -> Draft:
    """Return the `data` keys that all sites share. A test set can add classes, and decides nothing else."""
    first, everyone = sites[0], [*sites, *filter(None, [test])]
    for other in everyone:
        if other.kind != first.kind:
            raise InputError(f"{first.site} holds {first.kind} data and {other.site} {other.kind} data. Give one kind.")
    draft = Draft({"name": first.kind}, [note for profile in everyone for note in profile.notes])
    draft.data["classes"] = _classes(everyone, draft.notes)
    _agree_on_columns(everyone, draft)
    FILE_KINDS[first.kind].draft_data(sites, draft)
    if "text" in draft.data.get("columns", {}).values():
        draft.data["name"] = "text"
    return draft


def draft_training(sites: Sequence[Profile], data: Mapping[str, Any]) -> dict[str, Any]:
    """Choose the method and the model by the data's size. The rounds and the pace suit any method that takes steps."""
    rows = [site.rows for site in sites]
    steps_in_an_epoch = sum(size * math.ceil(size / 64) for size in rows) / sum(rows)
    epochs = max(1, min(3, int(_MOST_STEPS_IN_A_VISIT // steps_in_an_epoch)))
    rounds = min(max(math.ceil(_STEPS_IN_ALL / (epochs * steps_in_an_epoch)), _FEWEST_ROUNDS), _MOST_ROUNDS)
    model, own_train, is_solved = FILE_KINDS[data["name"]].draft_model(sum(rows), data)
    train = {"epochs": epochs, "schedule": "cosine", **own_train}
    return ({"method": "auto"} if is_solved else {}) | {
        "model": model,
        "federation": {"rounds": rounds},
        "train": train,
    }


def describe_alike(paths: Iterable[Path], reading: Reading, kind: str | None) -> list[Profile]:
    """Profile several sites. The first table's label and id hold for the others, whatever their column order."""
    profiles: list[Profile] = []
    for path in paths:
        first = profiles[0] if profiles and FILE_KINDS[profiles[0].kind].is_one_file and not path.is_dir() else None
        if first:
            try:
                profiles.append(
                    describe(
                        path, reading.model_copy(update={"label": first.label_column, "id": first.id_column}), kind
                    )
                )
                continue
            except InputError:
                pass  # this site has other names for them, or a fault that the next attempt reports
        profiles.append(describe(path, reading, kind))
    return profiles


def _classes(profiles: Sequence[Profile], notes: list[str]) -> list[str]:
    totals = add_counts(profile.labels for profile in profiles)
    # 1 and 1.0 are one class, as a column of whole numbers with a gap in it gets saved either way.
    classes = [name for name in totals if not (name.endswith(".0") and name[:-2] in totals)]
    check_classes(classes, "The data")
    index = NameIndex(classes)
    for profile in profiles:
        held = {index.find(name) for name in profile.labels}
        if lacking := [name for place, name in enumerate(classes) if place not in held]:
            notes.append(f"{profile.site} has no {short_list(lacking)}. That is fine, unless it uses other names.")
        if profile.rows_with_hidden_labels:
            notes.append(
                f"{profile.site} has {count(profile.rows_with_hidden_labels, 'row')} with labels too rare to show. "
                "`fedlnl check` at that site tells whether the class list lacks them."
            )
    for name in [name for name in classes if totals[name] < FEWEST_ROWS_SHOWN][:10]:
        similar = get_close_matches(name, [other for other in classes if totals[other] > totals[name]], n=1)
        hint = f' If it means "{similar[0]}", delete it and map it in data.label_names.' if similar else ""
        notes.append(f'The class "{name}" has only {count(totals[name], "row")}.{hint}')
    return classes


def _agree_on_columns(profiles: Sequence[Profile], draft: Draft) -> None:
    """Take the first site's names for the label and the id, and map the other sites' onto them."""
    for key, option in (("label", "--label"), ("id", "--id")):
        named = [(profile, name) for profile in profiles if (name := getattr(profile, f"{key}_column"))]
        if not named or (FILE_KINDS[profiles[0].kind].is_one_file and len(named) < len(profiles)):
            continue
        draft.data[key] = shared = named[0][1]
        for profile, own in named:
            if fold_column(own) == fold_column(shared):
                continue
            if fold_column(shared) in map(fold_column, profile.columns):
                raise InputError(
                    f'{named[0][0].site} takes "{shared}" as its {key}, and {profile.site} "{own}". '
                    f"Name the right column with {option}, in `describe` too."
                )
            draft.data.setdefault("column_names", {}).setdefault(profile.site, {})[own] = shared
            draft.notes.append(f'{profile.site} has no column "{shared}", so its "{own}" is taken as the {key}.')
