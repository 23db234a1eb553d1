"""What every kind's profile gets alike: its labels settled, and how its files were read."""

from common.data.labels import means_no_label, merge_labels
from common.data.profile import Profile, named_column
from common.data.reading import Reading
from common.data.table import Table
from common.errors import InputError


def table_notes(table: Table | None) -> list[str]:
    """Any column may become a feature, so a flaw in any counts."""
    found = [*table.problems, *(flaw for each in table.flaws.values() for flaw in each)] if table is not None else []
    if errors := [problem.message for problem in found if problem.severity == "error"]:
        raise InputError(errors[0])
    return [problem.message for problem in found]


def finish_profile(profile: Profile, table: Table | None, reading: Reading, notes: list[str]) -> Profile:
    if table is None and reading.group:
        raise InputError(f"--group names a column, but {profile.site} has only folders. List its files in labels.csv.")
    group = profile.group_column or (None if table is None else named_column(table, reading.group, "--group"))
    # Somebody made each folder on purpose, so even one called null is a class.
    blank = {text: rows for text, rows in profile.labels.items() if table is not None and means_no_label(text)}
    labels, merges = merge_labels([{text: rows for text, rows in profile.labels.items() if text not in blank}])
    if not labels and not blank:
        raise InputError(f'{profile.site} has no labels in "{profile.label_column}". Name another column with --label.')
    update = {
        "labels": labels,
        "blank_labels": blank,
        "group_column": group,
        "notes": list(dict.fromkeys([*notes, *profile.notes, *(f"{profile.site}: {note}" for note in merges)])),
        **reading.model_dump(include={"encoding", "decimal", "date_order"}, exclude_defaults=True),
    }
    return profile.model_copy(update=update)
