"""A site's memory of its jobs: their settings, their cohorts, and the noisy releases that they got."""

from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from client.privacy.terms import Terms
from client.refusal import Refusal
from client.site import Site
from common.errors import InputError
from common.files import read_json, write_json

LEDGER = "ledger.json"

Entry = dict[str, Any]


class Ledger:
    """A real site keeps a copy in its bundle if it may write there, so that another --out forgets nothing."""

    def __init__(self, site: Site) -> None:
        self._path, self._copies = site.out / LEDGER, [site.staff.bundle / LEDGER] if site.staff else []
        self.jobs: dict[str, Entry] = {}
        for path in (self._path, *self._copies):
            try:
                stored = read_json(path)["jobs"] if path.exists() else {}
            except (InputError, KeyError):
                raise Refusal(
                    "its ledger is damaged",
                    f"{path} is damaged. Restore it from a copy. If you delete it, the site forgets what it has spent.",
                ) from None
            for key, entry in stored.items():
                self.jobs[key] = max(
                    self.jobs.get(key, entry), entry, key=lambda each: len(each["releases"]) + len(each["approved"])
                )

    def begin(self, terms: Terms, data: str) -> None:
        self.jobs[terms.key] = {
            "job": terms.envelope.job,
            "began": f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}",
            "settings": terms.job.model_dump(mode="json"),
            "cohort": terms.sites,
            "approved": [],
            "data": data,
            "releases": [],
        }
        self.save()

    def save(self) -> None:
        write_json(self._path, {"jobs": self.jobs}, private=True)
        for path in self._copies:
            with suppress(OSError):
                write_json(path, {"jobs": self.jobs}, private=True)

    def epsilon_of_others(self, terms: Terms) -> float:
        """A job counts with all its ε from its first release on, since it may be resumed at any time."""
        spent = {key: entry for key, entry in self.jobs.items() if entry["releases"] and key != terms.key}
        # A hello names no cohort yet, and gets no figure, so the job's id will do.
        others = (entry for entry in spent.values() if terms.sites or entry["job"] != terms.envelope.job)
        return sum(entry["settings"]["privacy"]["epsilon"] for entry in others)

    def exact_cohorts(self) -> list[list[str]]:
        """Return the cohorts whose totals had no noise, the oldest first."""
        entries = sorted(self.jobs.values(), key=lambda entry: entry["began"])
        return [each["cohort"] for each in entries if each["cohort"] and not each["settings"]["privacy"]["epsilon"]]

    def has_other_data(self, terms: Terms, data: str) -> bool:
        return any(entry["job"] == terms.envelope.job and entry["data"] != data for entry in self.jobs.values())
