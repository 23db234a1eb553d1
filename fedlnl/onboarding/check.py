"""`check`: every problem in one site's data, each with its fix."""

import hashlib
from collections import defaultdict
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from client.data.labelled import Labelled, read_labelled
from common.data.problems import Problems
from common.data.profile import site_name
from common.data.rows import row_bytes
from common.errors import InputError, count, short_list, suggest
from common.files import codec_name
from common.kinds import FILE_KINDS, encoding_of
from common.settings import OTHER_DATA, DataSettings, Settings
from fedlnl.config.complete import complete_settings

_FEWEST_ROWS_IN_A_CLASS = 5


def check_site(path: Path, settings: Settings, site: str | None, encoding: str | None = None) -> dict[str, Any]:
    if settings.data.name not in FILE_KINDS:
        raise InputError(f"The config has data={settings.data.name}, and `check` is for a site's own files.")
    data, problems = complete_settings(settings).data, Problems()
    site = _which_site(path, data, site, problems)
    if encoding and codec_name(encoding) != codec_name(data.at_site(site).encoding or "utf-8"):
        data = data.model_copy(update={"site_encodings": {site: encoding}})
        problems.warn(
            "own_encoding",
            f"--encoding holds for this check alone. To train, the config needs data.site_encodings.{site}={encoding}.",
        )
    rows = 0
    try:
        labelled = read_labelled(path, data, site, problems, thorough=True)
    except InputError as error:
        problems.error("unreadable", str(error))
    else:
        rows = len(labelled.rows)
        if not any(problem.kind == "missing_column" for problem in problems.found):
            _check_class_sizes(labelled, data.classes or [], problems)
            _check_duplicates(labelled, problems)
            FILE_KINDS[data.name].check(labelled.rows, labelled.ids, encoding_of(data), problems)
    listed = [asdict(problem) for severity in ("error", "warning") for problem in problems.of(severity)]
    return {"site": site, "ok": not problems.of("error"), "usable_rows": rows, "problems": listed}


def report_text(report: dict[str, Any]) -> str:
    lines = [f"{problem['severity'].capitalize()}: {problem['message']}" for problem in report["problems"]]
    errors = sum(problem["severity"] == "error" for problem in report["problems"])
    verdict = "Ready to train" if report["ok"] else "Not ready"
    counts = count(report["usable_rows"], "usable row"), count(errors, "error"), count(len(lines) - errors, "warning")
    return "\n".join([*lines, f"{verdict}: {report['site']} has {', '.join(counts)}."])


def _which_site(path: Path, data: DataSettings, site: str | None, problems: Problems) -> str:
    """The name decides which mapped names and corrections apply."""
    known = {**data.sites, **{name: getattr(data, name) for name in OTHER_DATA}}
    if site and site not in known:
        raise InputError(f'The config has no site "{site}". {suggest(site, data.sites)}')
    by_path = [name for name, each in known.items() if each and each.resolve() == path.resolve()]
    by_name = [name for name in (site_name(path), site_name(path, generic=True)) if name in known]
    if not (site or by_path or by_name) and (data.label_names or data.column_names or data.corrections):
        problems.warn("unknown_site", f"{path} matches no site, so no mapped names or corrections apply. Add --site.")
    return site or next(iter(by_path + by_name), site_name(path))


def _check_class_sizes(labelled: Labelled, classes: list[str], problems: Problems) -> None:
    sizes = np.bincount(labelled.rows.labels, minlength=len(classes))
    if tiny := [
        f"{classes[place]} ({sizes[place]})"
        for place in np.flatnonzero(sizes)
        if sizes[place] < _FEWEST_ROWS_IN_A_CLASS
    ]:
        problems.warn(
            "tiny_class", f"Some classes have very few rows here: {short_list(tiny, 10)}. Check their labels."
        )


def _check_duplicates(labelled: Labelled, problems: Problems) -> None:
    copies = defaultdict(list)
    inputs = (row for block in labelled.rows.blocks() for row in block.inputs)
    for number, row in enumerate(inputs):
        copies[hashlib.blake2b(row_bytes(row), digest_size=12).digest()].append(number)
    sets = [rows for rows in copies.values() if len(rows) > 1]
    disputed = [len(set(labelled.rows.labels[rows])) > 1 for rows in sets]
    for wanted, kind, how, remedy in (
        (True, "conflicting_duplicate", "different labels", "If they are copies, one label is wrong: correct it."),
        (False, "duplicate", "the same label", "If they are copies, keep one, or they count twice."),
    ):
        found = [rows for rows, is_disputed in zip(sets, disputed, strict=True) if is_disputed == wanted]
        if found:
            examples = short_list((" = ".join(labelled.ids[row] for row in rows[:3]) for rows in found), 10)
            problems.warn(kind, f"{count(len(found), 'set')} of duplicates with {how}: {examples}. {remedy}")
