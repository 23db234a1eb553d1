"""`split`: write a scenario as each site's own files, with a config, to rehearse a deployment on."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import yaml

from common.data.images import from_pixels
from common.data.rows import Rows
from common.data.spreadsheet import EXCLUDE, write_csv
from common.data.tables import describe_row
from common.encoding import Column
from common.errors import InputError, count
from common.files import write_text
from common.settings import Settings
from fedlnl.onboarding.draft import complete_settings
from fedlnl.scenarios.scenario import build_scenario


def write_split(settings: Settings, out: Path) -> str:
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise InputError(f"{out} is not empty. Choose another --out.")
    settings = complete_settings(settings)
    if settings.data.sites:
        raise InputError("data.sites is split already. Give one data set, with data.path.")
    scenario = build_scenario(settings)
    task, truth, shape = scenario.task, scenario.truth, scenario.task.encoding.input_shape
    columns = task.encoding.columns or tuple(Column(name=f"x{place}") for place in range(shape[0]))
    data: dict[str, Any] = {"name": "images" if len(shape) == 3 else "table", "classes": list(task.classes)}
    if len(shape) == 3:
        data["image_size"] = max(8, *shape[:2])
    else:
        data |= {"label": "given_label", "id": "row_id"}
        data["columns"] = {
            each.name: "number" if each.categories is None else list(each.categories) for each in columns
        }

    def write(name: str, rows: Rows) -> tuple[str, list[str]]:
        if len(shape) == 3:
            return name, _write_images(out / name, rows, task.classes)
        return f"{name}.csv", _write_table(out / f"{name}.csv", rows, task.classes, columns)

    data["sites"], true_labels = {}, [("site", "id", "true_label")]
    for name, site in scenario.sites.items():
        data["sites"][name], ids = write(name, site.raw)
        if truth:
            labels, names = truth.labels[truth.site_rows[name]], [*task.classes, EXCLUDE]  # the last is for no class
            true_labels += [(name, each, names[label]) for each, label in zip(ids, labels, strict=True)]
    data |= {
        name: write(name, rows)[0] for name, rows in (("test", task.test), ("validation", task.validation)) if rows
    }
    write_csv(out / "truth.csv", true_labels)
    kept = {key: value for key, value in settings.as_dict().items() if key not in ("data", "noise", "partition")}
    write_text(out / "config.yaml", yaml.safe_dump({"data": data, **kept}, sort_keys=False, allow_unicode=True))
    return (
        f"Wrote {count(len(scenario.sites), 'site')}, a test set and config.yaml into {out}. "
        "truth.csv is for scoring only.\n"
        f"Next: fedlnl train --config {out / 'config.yaml'}, or fedlnl provision"
    )


def _write_images(folder: Path, rows: Rows, classes: Sequence[str]) -> list[str]:
    """Use class folders, unless some class's name cannot be a folder's."""
    as_folders, ids = all(re.fullmatch(r"\w([\w -]*\w)?", name) for name in classes), []
    for number, (position, label) in enumerate(zip(rows.positions.tolist(), rows.labels.tolist(), strict=True)):
        ids.append(f"{classes[label] if as_folders else 'images'}/{number:06}.png")
        (folder / ids[-1]).parent.mkdir(parents=True, exist_ok=True)
        from_pixels(rows.store[position]).save(folder / ids[-1])
    if not as_folders:
        write_csv(
            folder / "labels.csv", [("file", "label"), *zip(ids, (classes[each] for each in rows.labels), strict=True)]
        )
    return ids


def _write_table(path: Path, rows: Rows, classes: Sequence[str], columns: Sequence[Column]) -> list[str]:
    ids = [f"row-{number:07}" for number in range(len(rows))]

    def lines() -> Iterator[Sequence[object]]:
        yield "row_id", *(column.name for column in columns), "given_label"
        for name, position, label in zip(ids, rows.positions.tolist(), rows.labels.tolist(), strict=True):
            yield name, *describe_row(rows.store[position], columns), classes[label]

    write_csv(path, lines())
    return ids
