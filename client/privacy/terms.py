"""What a request asks a site to take part in."""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Self

from flwr.app import RecordDict

from client.refusal import Refusal
from common.data.cache import digest
from common.protocol import messages
from common.protocol.messages import CohortNote, Envelope, Job, values_in

_job_in = lru_cache(maxsize=1)(Job.model_validate_json)


@dataclass(frozen=True)
class Terms:
    job: Job
    envelope: Envelope
    cohort: CohortNote

    @classmethod
    def of(cls, request: RecordDict) -> Self:
        header = values_in(request, messages.ENVELOPE)
        if header.get("protocol") != messages.PROTOCOL_VERSION:
            raise Refusal(
                messages.protocol_mismatch(messages.PACKAGE_VERSION, messages.PROTOCOL_VERSION, header.get("protocol"))
            )
        cohort = CohortNote.model_validate_json(values_in(request, messages.COHORT).get("json", "{}"))
        return cls(_job_in(values_in(request, messages.JOB)["json"]), Envelope(**header), cohort)

    @property
    def sites(self) -> list[str]:
        return sorted(self.cohort.keys)

    @cached_property
    def code(self) -> str:
        """Stands for the settings and the sites, which is what a person approves."""
        return digest(self.job.model_dump(mode="json"), self.sites)[:16]

    @cached_property
    def key(self) -> str:
        """Other settings or sites under the same id are another job, with an approval and a budget of its own."""
        return digest(self.envelope.job, self.code)
