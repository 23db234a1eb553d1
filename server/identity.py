"""What is fixed before round 1, and the check that a resumed run still has the same data."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import torch

from common.data.encoding import Encoding
from common.errors import InputError, short_list
from common.files import read_json, write_json
from common.protocol.messages import Tensors, hash_classes
from server.cohort import Cohort
from server.roster import Member
from server.task import Task

_OF_SITE = "the data of "


@dataclass(frozen=True)
class RunIdentity:
    path: Path
    job_id: str
    fingerprints: dict[str, str]
    """Of each part of the data, by a name that a message can use."""
    scaling: Tensors
    encoding: Encoding | None
    """None for a run that the first release began."""
    trusts_reviews: bool = True
    """False for a run that was begun when reviews only overwrote labels."""
    cohort: Cohort | None = None

    @classmethod
    def begin(cls, path: Path, job_id: str, task: Task, members: Mapping[str, Member], cohort: Cohort | None) -> Self:
        """Its scaling is still to be found."""
        return cls(path, job_id, _fingerprints(task, members), {}, task.encoding, cohort=cohort)

    @property
    def sites(self) -> list[str]:
        """Return all that have ever joined."""
        return sorted(key.removeprefix(_OF_SITE) for key in self.fingerprints if key.startswith(_OF_SITE))

    @classmethod
    def load(cls, path: Path) -> Self:
        stored = read_json(path)
        scaling = {name: torch.tensor(values, dtype=torch.float64) for name, values in stored["scaling"].items()}
        encoding = Encoding(**stored["encoding"]) if stored.get("encoding") else None
        cohort = Cohort(**stored["cohort"]) if "cohort" in stored else None
        return cls(
            path, stored["job_id"], stored["fingerprints"], scaling, encoding, "trusts_reviews" in stored, cohort
        )

    def check(self, task: Task, members: Mapping[str, Member]) -> None:
        if changed := [
            name for name, now in _fingerprints(task, members).items() if self.fingerprints.get(name) != now
        ]:
            raise InputError(
                f"{self.path.parent.parent} was trained on other data. Changed since: {short_list(changed)}. "
                "Restore the data, or choose another --out."
            )

    def admit(self, member: Member) -> str | None:
        """Remember a site that joins for the first time, and refuse one that returns with other data."""
        key = _OF_SITE + member.name
        if key not in self.fingerprints:
            self.fingerprints[key] = member.fingerprint + member.reviews
            self.save()
        if self.fingerprints[key] != member.fingerprint + member.reviews:
            return "its data or corrections have changed since this run began; changes belong in a new run"
        return None

    def save(self) -> None:
        scaling = {name: values.tolist() for name, values in self.scaling.items()}
        encoding = self.encoding.model_dump(mode="json") if self.encoding else None
        content = {"job_id": self.job_id, "fingerprints": self.fingerprints, "scaling": scaling, "encoding": encoding}
        content |= {"cohort": self.cohort.model_dump(mode="json")} if self.cohort else {}
        write_json(self.path, content | ({"trusts_reviews": True} if self.trusts_reviews else {}))


def _fingerprints(task: Task, members: Mapping[str, Member]) -> dict[str, str]:
    shared = {
        "the class list": hash_classes(task.classes),
        "the columns, image size or backbone": task.encoding.digest(),
    }
    sites = {_OF_SITE + name: member.fingerprint + member.reviews for name, member in sorted(members.items())}
    return shared | task.fingerprints | sites
