"""A real site's report.html while a job is going."""

from datetime import datetime
from pathlib import Path

from flwr.app import Message, RecordDict

from client.privacy.terms import Terms
from client.refusal import Refusal
from common.protocol import messages
from common.protocol.messages import values_in
from fedlnl.reports.run_files import Record
from fedlnl.reports.running import Pace, write_running_page

LAST_REPORT = "report-of-the-last-job.html"


class SiteProgress:
    def __init__(self, out: Path, site: str) -> None:
        self._out, self._site, self._job, self._pace = out, site, "", Pace()
        self._rounds: dict[int, Record] = {}

    def note(self, request: Message, reply: RecordDict | Refusal) -> None:
        """A finished job's report is kept beside the page, until the next one's results set it aside."""
        if isinstance(reply, Refusal) or request.metadata.message_type not in (messages.TRAIN, messages.NOISY_SUM):
            return
        terms, values, report = Terms.of(request.content), values_in(reply), self._out / "report.html"
        if terms.envelope.job != self._job:
            self._job, self._rounds, self._pace = terms.envelope.job, {}, Pace()
        line: Record = {"round": terms.envelope.round, "sent": f"{datetime.now():%H:%M:%S}"}
        if "loss" in values and values.get("rows"):  # the reply's is weighted by the site's share
            asked = values_in(request.content, messages.WEIGHTING).get("rows", values["rows"])
            line["train_loss"] = float(values["loss"] * asked / values["rows"])
        self._rounds[terms.envelope.round] = line
        if not self._pace.is_due():
            return
        if (self._out / "job.json").exists() and report.exists() and not (self._out / LAST_REPORT).exists():
            report.replace(self._out / LAST_REPORT)
        note = f"This site is training {terms.job.method.name} with the others. Its scores and lists come at the end."
        history = [line for _, line in sorted(self._rounds.items())]
        write_running_page(report, "Site report", self._site, terms.job.rounds, history, notes=[note], private=True)
        self._pace.done()
