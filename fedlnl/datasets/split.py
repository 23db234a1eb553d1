"""`split`: write a scenario as each site's own files, with a config, to rehearse a deployment on."""

from pathlib import Path
from typing import Any

import yaml

from common.data.rows import Rows
from common.data.spreadsheet import EXCLUDE, write_csv
from common.errors import InputError, count
from common.files import write_text
from common.kinds import input_kind
from common.settings import Settings
from fedlnl.config.complete import complete_settings
from fedlnl.datasets.scenario import build_scenario


def write_split(settings: Settings, out: Path) -> str:
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise InputError(f"{out} is not empty. Choose another --out.")
    settings = complete_settings(settings)
    if settings.data.sites:
        raise InputError("data.sites is split already. Give one data set, with data.path.")
    scenario = build_scenario(settings)
    task, truth, kind = scenario.task, scenario.truth, input_kind(scenario.task.encoding)
    data: dict[str, Any] = kind.written_settings(task.encoding) | {"classes": list(task.classes)}

    def write(name: str, rows: Rows) -> tuple[str, list[str]]:
        path, ids = kind.write_rows(out / name, rows, task.classes, task.encoding)
        return path.name, ids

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
