"""What a request asks a site to take part in."""

import hashlib
import json
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Self

from flwr.app import ArrayRecord, RecordDict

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
    def key(self) -> str:
        """Other settings or sites under the same id are another job, with an approval and a budget of its own."""
        return digest(self.envelope.job, self.job.model_dump(mode="json"), self.sites)

    @property
    def code(self) -> str:
        """Stands for what a person approves: this job, with these public keys."""
        return digest(self.key, sorted(self.cohort.keys.items()))[:20]

    def question(self, request: RecordDict) -> str:
        """Stands for all that a request asks. It covers the keys, so if one site has lost its state, all start anew."""
        asked = hashlib.sha256(f"{self.key} {self.envelope.round}".encode())
        for name in sorted(request.keys() - {messages.ENVELOPE, messages.SUMMAND}):
            asked.update(json.dumps([name, sorted(values_in(request, name).items())]).encode())
            for key, array in sorted(record.items()) if isinstance(record := request[name], ArrayRecord) else ():
                asked.update(json.dumps([key, array.dtype, array.shape, len(array.data)]).encode())
                asked.update(array.data)
        return asked.hexdigest()[:32]
