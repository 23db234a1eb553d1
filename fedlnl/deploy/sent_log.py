"""sent.jsonl: a real site's record of every reply, written before the reply leaves."""

import json
import math
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from flwr.app import ArrayRecord, Message, RecordDict

from client.refusal import Refusal
from common.errors import FedLNLError
from common.files import private_log
from common.protocol import messages
from common.protocol.messages import values_in, view_of

_MOST_VALUES = 2_500
"""Of a small statistic: enough for a table of 50 classes, or for the means of an encoder's features."""


class SentLog:
    def __init__(self, out: Path) -> None:
        self.out, self.for_staff = out, ""
        """Why the site could not go on with the job, if its last reply said so."""
        self._job: object = None

    def record(self, request: Message, reply: RecordDict | Refusal) -> None:
        """A line has single values and small statistics in full, and other arrays by size."""
        envelope, job = values_in(request.content, messages.ENVELOPE), values_in(request.content, messages.JOB)
        entry: dict[str, Any] = {
            "time": f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}",
            "type": request.metadata.message_type,
        }
        entry |= {"job": envelope.get("job"), "round": envelope.get("round")}
        if job and self._job != (envelope.get("job"), job):
            self._job, entry["settings"] = (envelope.get("job"), job), json.loads(job["json"])
        self.for_staff = reply.for_staff if isinstance(reply, Refusal) else ""
        entry |= {"error": str(reply)} if isinstance(reply, Refusal) else _content(reply)
        if "error" not in entry and values_in(request.content, messages.SUMMAND):
            entry["masked"] = json.loads(job["json"])["privacy"].get("secure_sums", False)
        try:
            with private_log(self.out / "sent.jsonl").open("a", encoding="utf-8") as file:
                file.write(json.dumps(entry) + "\n")
        except OSError as error:
            raise FedLNLError(
                f"Cannot write to {self.out}: {error.strerror}. Free some space, and run the same command again."
            ) from None


def _content(reply: RecordDict) -> dict[str, Any]:
    content: dict[str, Any] = {}
    for group, record in reply.items():
        if not isinstance(record, ArrayRecord):
            content[group] = dict(record)
        elif group == messages.WEIGHTS:
            content[group] = {"arrays": len(record), "bytes": record.count_bytes()}
        else:
            small = {name: each for name, each in record.items() if math.prod(each.shape) <= _MOST_VALUES}
            content[group] = {
                "arrays": {name: each.shape for name, each in record.items()},
                "bytes": record.count_bytes(),
                "values": {name: view_of(each).tolist() for name, each in small.items()},
            }
    return content
