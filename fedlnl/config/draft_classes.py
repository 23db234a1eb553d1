"""Draft the class list from the sites' labels, and say where it fails to explain them."""

import re
from collections import defaultdict
from collections.abc import Sequence
from difflib import get_close_matches

from common.data.labels import blank_labels_message, is_minus, merge_labels, several_labels_notes
from common.data.names import NameIndex, check_classes, fold, same_label
from common.data.profile import FEWEST_ROWS_SHOWN, Draft, Profile
from common.errors import InputError, count, short_list


def draft_classes(sites: Sequence[Profile], test: Profile | None, draft: Draft) -> None:
    everyone = settle_blank_labels([*sites, *filter(None, [test])], draft.notes)
    if test:
        everyone[-1] = _match_test_labels(everyone[-1], everyone[:-1], draft)
    totals, merges = merge_labels(profile.labels for profile in everyone)
    draft.notes += merges + several_labels_notes(totals, short_list(profile.site for profile in everyone))
    draft.data["classes"] = classes = list(totals)
    if len(classes) < 2 and (blank := [text for profile in everyone for text in profile.blank_labels]):
        raise InputError(
            f'The data has fewer than two classes, as "{blank[0]}" is taken as a missing label. If it is a class, '
            "give it another name, or list the classes in data.classes."
        )
    if len(classes) == 1 and not sites[0].label_column:
        raise InputError(
            f'The data has fewer than two classes: its only class folder is "{classes[0]}". If a table holds the '
            "labels, give its path. Otherwise add the other sites, or name all the classes in data.classes."
        )
    check_classes(classes, "The data")
    draft.notes += [*_sites_notes(everyone, classes), *_classes_notes(totals)]


def settle_blank_labels(profiles: Sequence[Profile], notes: list[str]) -> list[Profile]:
    """Count as a class what only looks like a missing label, and name the rest."""
    everyones, settled = {text for profile in profiles for text in profile.labels}, []
    for profile in profiles:
        real = {text: n for text, n in profile.blank_labels.items() if text in everyones or is_minus(text, everyones)}
        blank = {text: rows for text, rows in profile.blank_labels.items() if text not in real}
        if blank:
            notes.append(blank_labels_message(profile.site, blank))
        settled.append(profile.model_copy(update={"labels": profile.labels | real, "blank_labels": blank}))
    return settled


def _match_test_labels(test: Profile, sites: Sequence[Profile], draft: Draft) -> Profile:
    """Some published test sets end each label with a full stop."""
    classes = list(merge_labels(site.labels for site in sites)[0])
    index, bare = (
        NameIndex(classes, same=same_label),
        NameIndex([name.rstrip(".") for name in classes], same=same_label),
    )
    foreign = [name for name in test.labels if index.find(name) is None]
    mapped = {name: classes[place] for name in foreign if (place := bare.find(name.rstrip("."))) is not None}
    strange = [name for name in foreign if name not in mapped]
    found = "shares no class with the sites" if len(foreign) == len(test.labels) else "has labels that no site has"
    if mapped:
        draft.data["label_names"] = {"test": mapped}
        pairs = short_list(f"{own} = {shared}" for own, shared in mapped.items())
        draft.warnings.append(
            f"As it is written, the test set {found}. But for a full stop they match, so data.label_names.test takes "
            f"{pairs}. Check that this is right."
        )
    if strange:
        near = [f"{name} = {each}" for name in strange[:20] for each in get_close_matches(name, classes, n=1)]
        draft.warnings.append(
            f"The test set {'also has labels that no site has' if mapped else found}: {short_list(strange)}. No model "
            "can get those rows right. If they are other names for the sites' classes"
            f"{f' ({short_list(near)})' if near else ''}, take them out of data.classes and map them in "
            "data.label_names.test."
        )
    labels, _ = merge_labels({mapped.get(name, name): rows} for name, rows in test.labels.items())
    return test.model_copy(update={"labels": labels})


def _sites_notes(profiles: Sequence[Profile], classes: list[str]) -> list[str]:
    index, notes = NameIndex(classes, same=same_label), []
    held = [{index.find(name) for name in profile.labels} for profile in profiles]
    for profile, own in zip(profiles, held, strict=True):
        others = set().union(*(each for each in held if each is not own))
        if own and others and not own & others and profile.site != "test" and len(profiles) > 1:
            notes.append(
                f"{profile.site} shares no class with the others: it has {short_list(profile.labels)}. If those are "
                f"other names for their classes, take them out of data.classes and map them in "
                f"data.label_names.{profile.site}."
            )
        elif lacking := [name for place, name in enumerate(classes) if place not in own]:
            notes.append(f"{profile.site} has no {short_list(lacking)}. That is fine, unless it uses other names.")
        if profile.rows_with_hidden_labels:
            notes.append(
                f"{profile.site} has {count(profile.rows_with_hidden_labels, 'row')} with labels too rare to show. "
                "`fedlnl check` at that site tells whether the class list lacks them."
            )
    return notes


def _classes_notes(totals: dict[str, int]) -> list[str]:
    notes, by_letters = [], defaultdict(list)
    for name in totals:
        by_letters[re.sub(r"""(?<=[^\W\d])[-_ ](?=\w)|[."']+$|^["']""", "", fold(name))].append(name)
    if alike := [" = ".join(names) for names in by_letters.values() if len(names) > 1]:
        notes.append(
            f"Some classes differ only in punctuation: {short_list(alike)}. If they are one, keep one in "
            "data.classes and map the other in data.label_names."
        )
    for name in [name for name in totals if totals[name] < FEWEST_ROWS_SHOWN][:10]:
        similar = get_close_matches(name, [other for other in totals if totals[other] > totals[name]], n=1)
        hint = f' If it means "{similar[0]}", delete it and map it in data.label_names.' if similar else ""
        notes.append(f'The class "{name}" has only {count(totals[name], "row")}.{hint}')
    return notes
