"""The rows of the report's tables. A table that would be too long keeps the rows that most need attention."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import PureWindowsPath

from common.scores.tally import FEWEST_ROWS
from fedlnl.reports.run_files import Record, counted_sites, unfinished_sites

_MAX_ROWS = 200
_COUNTS = ("corrected", "confirmed", "excluded", "skipped")
# Listed one by one, so that a new setting that holds a path cannot reach the report.
_SETTINGS = {
    "method": ("name",),
    "data": ("name",),
    "model": ("name", "backbone", "pretrained", "frozen"),
    "noise": ("name", "rate", "rho", "tau", "pattern"),
    "partition": ("name", "classes", "alpha", "p"),
    "federation": ("rounds", "sites_per_round"),
    "train": ("epochs", "batch_size", "optimizer", "lr", "schedule", "momentum", "weight_decay", "augment"),
}


@dataclass(frozen=True)
class SiteTable:
    shown: list[tuple[str, Record]]
    counts: list[str]
    """The counts that are not zero at every site."""
    total: Record
    unfinished: list[str]


def class_rows(classes: Mapping[str, Record]) -> list[tuple[str, Record]]:
    rows = list(classes.items())
    if len(rows) > _MAX_ROWS:
        rows.sort(key=lambda row: (row[1].get("recall") is None, row[1].get("recall") or 0))
    return rows[:_MAX_ROWS]


def site_table(summary: Record) -> SiteTable:
    sites, counted = summary["details"]["sites"], counted_sites(summary)
    rows = sorted(sites.items(), key=lambda row: (row[1].get("wrong_share") is None, -(row[1].get("wrong_share") or 0)))
    total: Record = {key: sum(site.get(key) or 0 for site in counted) for key in ("rows", "flagged", *_COUNTS)}
    estimated = [site for site in counted if site.get("wrong_share") is not None]
    if weight := sum(site["rows"] for site in estimated):
        total["wrong_share"] = sum(site["rows"] * site["wrong_share"] for site in estimated) / weight
    if all(site.get("flagged") is None for site in counted):
        total["flagged"] = None
    return SiteTable(rows[:_MAX_ROWS], [key for key in _COUNTS if total[key]], total, unfinished_sites(summary))


def coverage_note(summary: Record) -> str:
    """Say so if the sites' tallies cover only some of the rows that accuracy does."""
    details = summary["details"]
    rows = sum(each["rows"] for each in details["classes"].values())
    if (covered := details.get("scores", {}).get("rows", rows)) >= rows:
        return ""
    return (
        f"AUC, average precision and calibration cover {covered:,} of the {rows:,} held-out rows. A site adds to them "
        f"when it finishes, if it holds out at least {FEWEST_ROWS} rows (data.holdout)."
    )


def main_settings(config: Record) -> dict[str, str]:
    """Name the settings as the command line does, and leave out every path."""
    shown = {}
    for group, keys in _SETTINGS.items():
        if group in ("noise", "partition") and (config.get("data") or {}).get("sites"):
            continue  # Data that the sites bring is neither split nor corrupted.
        for key, value in (config.get(group) or {}).items():
            if value is not None and (key in keys or (group == "method" and isinstance(value, int | float))):
                shown[group if key == "name" else f"{group}.{key}"] = _text(value)
    if "seed" in config:
        shown["seed"] = _text(config["seed"])
    return shown


def _text(value: object) -> str:
    # A backbone may be a local file. A Windows path splits at both kinds of slash.
    return str(value).lower() if isinstance(value, bool) else PureWindowsPath(str(value)).name
