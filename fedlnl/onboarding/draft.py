"""Draft the shared config from the sites' profiles, and say what was guessed."""

import logging
import math
import statistics
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from common.data.dataset import check_classes
from common.data.names import NameIndex, fold, fold_column
from common.data.tables import shared_columns
from common.errors import InputError, count, listing
from common.settings import DataSettings, Settings
from common.table_features import SplineFeatures
from fedlnl.config.resolve import check_settings
from fedlnl.onboarding.profile import FEWEST_ROWS_SHOWN, ColumnProfile, Profile, count_values, describe
from server.strategies.fedlnl_linear import MOST_FEATURES

logger = logging.getLogger("fedlnl")

_LARGEST_STORED_SIDE = 224
# A model and its matrix need some thousands of steps to settle, however few rows a site has.
_STEPS_IN_ALL, _MOST_STEPS_IN_A_VISIT = 4000, 400
_FEWEST_ROUNDS, _MOST_ROUNDS = 20, 300
_MOST_ROWS_SOLVED = 50_000
"""With more rows than this, a network has enough to learn its own features from."""
_MOST_WEIGHTS_SOLVED = 40_000
"""Here a message of fedlnl_linear reaches 35 MB."""
_BACKBONE_FEATURES = 768
_MOST_PICTURES_SOLVED = 5 * _BACKBONE_FEATURES
"""With fewer rows for each feature, a head that is not cross-fitted memorises wrong labels before they show."""
_LEFT_OUT = {"text": "free text", "identifier": "an identifier", "empty": "no values"}


@dataclass
class Draft:
    data: dict[str, Any]
    notes: list[str] = field(default_factory=list)
    """What a person should look at."""


def draft_data(sites: Sequence[Profile], test: Profile | None = None) -> Draft:
    """Return the `data` keys that all sites share. A test set can add classes, and decides nothing else."""
    first, everyone = sites[0], [*sites, *filter(None, [test])]
    for other in everyone:
        if other.kind != first.kind:
            raise InputError(f"{first.site} holds {first.kind} data and {other.site} {other.kind} data. Give one kind.")
    draft = Draft({"name": first.kind})
    draft.data["classes"] = _classes(everyone, draft.notes)
    if first.kind == "images":
        typical = statistics.median_high(site.image_size or _LARGEST_STORED_SIDE for site in sites)
        draft.data["image_size"] = min(max(typical, 8), _LARGEST_STORED_SIDE)
    _agree_on_columns(everyone, draft)
    if first.kind == "table":
        draft.data["columns"] = _features(sites, draft)
        shared_columns(draft.data["columns"])
    return draft


def draft_training(sites: Sequence[Profile], data: Mapping[str, Any]) -> dict[str, Any]:
    """Choose the method and the model by the data's size. The rounds and the pace suit any method that takes steps."""
    rows, classes = [site.rows for site in sites], len(data["classes"])
    steps_in_an_epoch = sum(size * math.ceil(size / 64) for size in rows) / sum(rows)
    epochs = max(1, min(3, int(_MOST_STEPS_IN_A_VISIT // steps_in_an_epoch)))
    rounds = min(max(math.ceil(_STEPS_IN_ALL / (epochs * steps_in_an_epoch)), _FEWEST_ROUNDS), _MOST_ROUNDS)
    train = {"epochs": epochs, "schedule": "cosine"}
    if sites[0].kind == "images":
        model = {"name": "transformers", "backbone": "facebook/dinov2-small", "frozen": True}
        # With hundreds of features and few rows, even a linear head learns the wrong labels unless it is held back.
        # Among many classes each gets a smaller part of a batch's gradient, and would not be learned at the same rate.
        pace = {"lr": round(0.001 * math.sqrt(max(1, classes / 10)), 4), "weight_decay": 0.03}
        is_small = sum(rows) <= _MOST_PICTURES_SOLVED and _BACKBONE_FEATURES * classes <= _MOST_WEIGHTS_SOLVED
        method = {"method": "auto"} if is_small else {}
        return method | {"model": model, "federation": {"rounds": rounds}, "train": train | pace}
    columns = shared_columns(data["columns"])
    features = sum(SplineFeatures(columns).widths)
    if sum(rows) > _MOST_ROWS_SOLVED or features > MOST_FEATURES or features * classes > _MOST_WEIGHTS_SOLVED:
        return {"model": {"name": "mlp"}, "federation": {"rounds": rounds}, "train": train}
    solved = {"method": "auto", "model": {"name": "splines"}}
    return solved | {"federation": {"rounds": rounds}, "train": train}


def complete_settings(settings: Settings) -> Settings:
    """Fill in what `init` would have drafted, when images or a table come without a config."""
    data = settings.data
    if data.name not in ("images", "table"):
        return settings
    if not (data.path or data.sites or data.classes):
        raise InputError(f"data={data.name} needs data.path or data.sites.NAME. `fedlnl init` drafts a config for it.")
    needed = ("classes", "image_size") if data.name == "images" else ("classes", "label", "columns")
    if not all(getattr(data, key) for key in needed):
        values = settings.as_dict()
        values["data"] |= _guess_missing(data)
        settings = check_settings(values)
    check_classes(settings.data.classes or [], "data.classes")
    return settings


def _guess_missing(data: DataSettings) -> dict[str, Any]:
    paths = [path for path in (data.path, *data.sites.values()) if path]
    if not paths:
        raise InputError("The config lacks the classes, or what the data looks like. Draft it with `fedlnl init`.")
    draft = draft_data(describe_alike(paths, data.label, data.id, data.name))
    special = {fold_column(name) for name in (data.given, data.group) if name}
    if "columns" in draft.data:
        draft.data["columns"] = {
            name: kind for name, kind in draft.data["columns"].items() if fold_column(name) not in special
        }
    guessed = {key: value for key, value in draft.data.items() if not getattr(data, key)}
    if "label" in guessed:
        logger.warning('Taking the column "%s" as the label. If it is another, set data.label.', guessed["label"])
    return guessed


def describe_alike(paths: Iterable[Path], label: str | None, id_column: str | None, kind: str | None) -> list[Profile]:
    """Profile several sites. The first table's label and id hold for the others, whatever their column order."""
    profiles: list[Profile] = []
    for path in paths:
        first = profiles[0] if profiles and profiles[0].kind == "table" and not path.is_dir() else None
        if first:
            try:
                profiles.append(describe(path, first.label_column, first.id_column, kind))
                continue
            except InputError:
                pass  # this site has other names for them, or a fault that the next attempt reports
        profiles.append(describe(path, label, id_column, kind))
    return profiles


def _add_up(counts: Iterable[Mapping[str, int]]) -> dict[str, int]:
    total: Counter[str] = Counter()
    for each in counts:
        total.update(each)
    return count_values(total)


def _classes(profiles: Sequence[Profile], notes: list[str]) -> list[str]:
    totals = _add_up(profile.labels for profile in profiles)
    # 1 and 1.0 are one class, as a column of whole numbers with a gap in it gets saved either way.
    classes = [name for name in totals if not (name.endswith(".0") and name[:-2] in totals)]
    check_classes(classes, "The data")
    index = NameIndex(classes)
    for profile in profiles:
        held = {index.find(name) for name in profile.labels}
        if lacking := [name for place, name in enumerate(classes) if place not in held]:
            notes.append(f"{profile.site} has no {listing(lacking)}. That is fine, unless it uses other names.")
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
        if not named or (profiles[0].kind == "table" and len(named) < len(profiles)):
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
    if profiles[0].kind == "table" and "id" not in draft.data:
        draft.notes.append("Without an id column at every site, rows are known by their number. Do not reorder them.")


def _features(sites: Sequence[Profile], draft: Draft) -> dict[str, Any]:
    by_site = [{fold_column(name): column for name, column in site.columns.items()} for site in sites]
    names = {fold_column(name): name for site in reversed(sites) for name in site.columns}
    features: dict[str, Any] = {}
    for key, name in sorted(names.items()):
        if lacking := [site.site for site, columns in zip(sites, by_site, strict=True) if key not in columns]:
            draft.notes.append(
                f'"{name}" is left out, as {listing(lacking)} lacks it. If it has another name there, add it to '
                "data.columns and map it in data.column_names."
            )
        elif (kind := _merge_column(name, [columns[key] for columns in by_site], draft.notes)) is not None:
            features[name] = kind
    if not features:
        raise InputError(
            "The sites share no column of numbers or categories. Check that they name their columns alike."
        )
    return features


def _merge_column(name: str, columns: Sequence[ColumnProfile], notes: list[str]) -> str | list[str] | None:
    kinds = {column.kind for column in columns}
    if "number" in kinds:
        if kinds & {"category", "text"}:
            notes.append(f'"{name}" is taken as numbers, though some sites have other text in it. Run `fedlnl check`.')
        return "number"
    if "category" in kinds:
        return sorted(_add_up(column.values for column in columns), key=fold)
    kind = min(kinds - {"empty"}, default="empty")
    hint = " If it ties rows together, as a patient does, name it in data.group." if kind == "identifier" else ""
    notes.append(f'"{name}" is left out, as it holds {_LEFT_OUT[kind]}.{hint}')
    return None
