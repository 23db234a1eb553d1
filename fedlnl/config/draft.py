"""Draft the shared config from the sites' profiles, and say what was guessed."""

import math
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from common.data.names import fold_column
from common.data.profile import Draft, Profile
from common.data.reading import Reading
from common.errors import InputError
from common.kinds import FILE_KINDS, describe
from common.kinds.text.files import files_as_tables
from fedlnl.config.draft_classes import draft_classes

# A model and its matrix need some thousands of steps to settle, however few rows a site has.
_STEPS_IN_ALL, _MOST_STEPS_IN_A_VISIT = 4000, 400
_FEWEST_ROUNDS, _MOST_ROUNDS = 20, 300


def draft_data(sites: Sequence[Profile], test: Profile | None = None) -> Draft:
    """Return the `data` keys that all sites share. A test set can add classes, and decides nothing else."""
    everyone = files_as_tables([*sites, *filter(None, [test])])
    first, sites, test = everyone[0], everyone[: len(sites)], everyone[-1] if test else None
    for other in everyone:
        if other.kind != first.kind:
            raise InputError(f"{first.site} holds {first.kind} data and {other.site} {other.kind} data. Give one kind.")
    draft = Draft({"name": first.kind}, [note for profile in everyone for note in profile.notes])
    draft_classes(sites, test, draft)
    _agree_on_columns(sites, test, draft)
    FILE_KINDS[first.kind].draft_data([_without_named_columns(site, draft) for site in sites], draft)
    if "text" in draft.data.get("columns", {}).values():
        draft.data["name"] = "text"
    return draft


def draft_training(rows: Sequence[int], data: Mapping[str, Any]) -> dict[str, Any]:
    """Choose the method and the model by the data's size. The rounds and the pace suit any method that takes steps."""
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


def describe_alike(
    paths: Iterable[Path], reading: Reading, kind: str | None, encodings: Mapping[Path, str] | None = None
) -> list[Profile]:
    """Profile several sites. One table's label, group and id hold for the others, whatever their column order."""
    own = {path: {"encoding": (encodings or {}).get(path, reading.encoding)} for path in paths}

    def alike(path: Path, shared: Mapping[str, str | None]) -> Profile | None:
        """Return None if this site has other names for those columns, or a fault."""
        with suppress(InputError):
            return describe(path, reading.model_copy(update={**own[path], **shared}), kind)
        return None

    profiles: dict[Path, Profile] = {}
    tables: list[Path] = []
    for path in own:
        guided = alike(path, {"label": profiles[tables[0]].label_column}) if tables and not path.is_dir() else None
        profiles[path] = guided or describe(path, reading.model_copy(update=own[path]), kind)
        if FILE_KINDS[profiles[path].kind].is_one_file and not path.is_dir():
            tables.append(path)
    # The group comes first, for a column that repeats at one site is no id at any.
    for key in ("group", "id"):
        shared = next(filter(None, (getattr(profiles[path], f"{key}_column") for path in tables)), None)
        if key == "id" and tables and not profiles[tables[0]].id_column:
            break  # where the first table has that column, it is not unique
        for path in tables if shared else ():
            profile = profiles[path]
            if fold_column(getattr(profile, f"{key}_column") or "") != fold_column(shared or ""):
                named = {"label": profile.label_column, "group": profile.group_column, key: shared}
                profiles[path] = alike(path, named) or profile
    return list(profiles.values())


def _agree_on_columns(sites: Sequence[Profile], test: Profile | None, draft: Draft) -> None:
    """Take the first site's names for the label, the group and the id, and map the other sites' onto them."""
    everyone, is_one_file = [*sites, *filter(None, [test])], FILE_KINDS[sites[0].kind].is_one_file
    for key in ("label", "group", "id"):
        profiles = sites if key == "group" else everyone  # nothing is held out of a test set
        named = [(profile, name) for profile in profiles if (name := getattr(profile, f"{key}_column"))]
        if not named:
            continue
        shared = named[0][1]
        if key == "group":
            named = [(each, own) for each in sites if (own := _column_at(each, shared) or each.group_column)]
        if len(named) < len(profiles) and (is_one_file or key == "group"):
            if key == "group":
                draft.warnings.append(
                    f'"{shared}" ties rows together at {named[0][0].site}, but not every site has such a column, so '
                    "data.group is not set. One person's rows may fall on both sides of the hold-out."
                )
            continue
        if key == "id" and is_one_file and fold_column(shared) == fold_column(draft.data.get("group", "")):
            continue
        draft.data[key] = shared
        for profile, own in named:
            if fold_column(own) == fold_column(shared):
                continue
            if fold_column(shared) in map(fold_column, profile.columns):
                raise InputError(
                    f'{named[0][0].site} takes "{shared}" as its {key}, and {profile.site} "{own}". '
                    f"Name the right column with --{key}, in `describe` too."
                )
            draft.data.setdefault("column_names", {}).setdefault(profile.site, {})[own] = shared
            draft.notes.append(f'{profile.site} has no column "{shared}", so its "{own}" is taken as the {key}.')


def _column_at(profile: Profile, name: str) -> str | None:
    """A list of files profiles no further columns. It is taken to have the one that is asked for."""
    if profile.label_column and not profile.columns and not profile.group_column:
        return name
    own = filter(None, (profile.group_column, profile.id_column, *profile.columns))
    return next((each for each in own if fold_column(each) == fold_column(name)), None)


def _without_named_columns(profile: Profile, draft: Draft) -> Profile:
    """A site that has the group or the id among its other columns does not make it a feature."""
    named = {fold_column(draft.data[key]) for key in ("group", "id") if key in draft.data}
    columns = {name: column for name, column in profile.columns.items() if fold_column(name) not in named}
    return profile.model_copy(update={"columns": columns})
