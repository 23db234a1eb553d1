"""What `describe` and `init` say that they have guessed."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from common.data.profile import Profile
from common.errors import count, short_list
from common.kinds import FILE_KINDS
from common.settings import ModelSettings


def profile_summary(profile: Profile) -> str:
    columns = {"label": profile.label_column, "id": profile.id_column, "group": profile.group_column}
    named = [f'the {key} is "{name}"' for key, name in columns.items() if name]
    return f"{profile.site}: {', '.join([count(profile.rows, 'row'), count(len(profile.labels), 'label'), *named])}."


def config_summary(config: Mapping[str, Any], model: ModelSettings, sites: Sequence[Profile]) -> list[str]:
    data = config["data"]
    steps = f"{config['federation']['rounds']} rounds of {count(config['train']['epochs'], 'epoch')}"
    encodings = [f"{encoding} at {site}" for site, encoding in data.get("site_encodings", {}).items()]
    guesses = {
        "Data": "",  # first, and filled in by the kind
        "Sites": short_list((f"{site.site} ({count(site.rows, 'row')})" for site in sites), 12),
        "Test set": data["test"] or "none, so each site holds out a tenth; add one with --test",
        "Encoding": ", ".join(filter(None, [data.get("encoding"), *encodings])),
        "Classes": f"{len(data['classes'])}: {short_list(data['classes'], 12)}",
        "Label column": data.get("label"),
        "Id column": data.get("id"),
        "Group column": data.get("group"),
        **FILE_KINDS[data["name"]].guesses(data),
        "Model": (model.backbone or model.name) + ", frozen, with a trained head" * model.frozen,
        "Training": "solved from sums, by fedlnl_linear" if "method" in config else steps,
    }
    return [f"{name:<13} {value}" for name, value in guesses.items() if value]


def remarks(notes: Iterable[str], warnings: Iterable[str] = ()) -> list[str]:
    """Each is said once, and the warnings come last, where they are seen."""
    headings = dict.fromkeys(notes, "Note") | dict.fromkeys(warnings, "Warning")
    return sorted((f"{heading}: {text}" for text, heading in headings.items()), key=lambda line: line[0])
