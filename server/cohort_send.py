"""How the server asks a cohort: every site, every time, and for nothing but a total."""

import itertools
import logging
import secrets
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

from flwr.app import ConfigRecord, Message, RecordDict

from common.errors import FedLNLError, InputError
from common.privacy.fixed_point import Layout, MasksRemain, add_from_wire
from common.privacy.masks import NONCE_BYTES
from common.protocol import messages
from common.protocol.statistics import MOST_ROWS, ReplyForm
from server.roster import MOST_ASKED_AT_ONCE
from server.send import DIVERGENCE_REMEDY, TRIES_OF_A_DIVERGED_ROUND, Check, Send, fault_in, has_diverged, pause_after
from server.totals import Aggregator, Total

logger = logging.getLogger("fedlnl.server")

_TRIES_IN_A_REHEARSAL = 2
"""A worker that dies may have used up its site's mask."""


class CohortSend(Send):
    def __call__(self, requests: Sequence[Message], form: ReplyForm, required: bool = True) -> dict[str, Message]:
        raise InputError(self._refusal("each site's own reply"))

    def total(
        self,
        requests: Sequence[Message],
        form: ReplyForm,
        required: bool = True,
        check: Check = lambda *_: None,
        at_once: int = MOST_ASKED_AT_ONCE,
    ) -> Total:
        """Wait for all sites, and repeat the exchange with new masks until all have answered it. `check` has no use."""
        roster, cohort = self.link.roster, self.link.roster.cohort
        assert cohort
        by_site = {member.name: request for member, request in self.link.address(requests)}
        if by_site.keys() != set(cohort.sites):
            raise InputError(self._refusal("totals over only some of the sites"))
        accepted, exchanges = dict(self.accepted), len(self._faults)
        for attempt in itertools.count(1):
            if total := self._try(by_site, form, at_once):
                return total
            faults = {site: fault for site, fault in sorted(self._faults[-1].items()) if fault}
            self._give_up_if_hopeless(faults, attempt)
            logger.warning("Round %d: every site is needed, so the exchange will be repeated.", self.server_round)
            # As if it had not happened, so that the sites start from the same state and draw the same batches.
            del self._faults[exchanges:]
            self.accepted.clear()
            self.accepted.update(accepted)
            time.sleep(pause_after(attempt - 1) if roster.is_open else 0)
            roster.greet_again(faults)
            roster.gather_cohort()
        raise AssertionError

    def _try(self, by_site: Mapping[str, Message], form: ReplyForm, at_once: int) -> Total | None:
        members, cohort = self.link.roster.members, self.link.roster.cohort
        assert cohort
        asked = {messages.SUMMAND: ConfigRecord({"form": form.to_json(), "nonce": secrets.token_hex(NONCE_BYTES)})}
        if form.means:
            asked[messages.WEIGHTING] = ConfigRecord({"means": list(form.means), "rows": cohort.rows})
        requests = [
            Message(RecordDict({**each.content, **asked}), members[site].node_id, each.metadata.message_type)
            for site, each in by_site.items()
        ]
        layout = Layout(form, len(by_site))
        words, answered = layout.zeros(), 0
        for _, reply in self.stream(requests, partial(fault_in, layout.wire_form(messages.SUMMAND)), at_once=at_once):
            if reply:
                add_from_wire(words, reply.content[messages.SUMMAND])
                answered += 1
        if answered < len(by_site):
            return None
        try:
            content = layout.decode(words)
        except MasksRemain:
            raise self._unsound("the sites' masks do not cancel") from None
        if fault := _of_all(form, len(by_site)).fault(content, MOST_ROWS):
            raise self._unsound(fault)
        aggregator = Aggregator(form, {"": (1.0, 1.0)})
        aggregator.receive("", content)
        return replace(aggregator.total(cohort.rows), sites=dict.fromkeys(sorted(by_site), 0))

    def _give_up_if_hopeless(self, faults: Mapping[str, str], attempt: int) -> None:
        is_open = self.link.roster.is_open
        for site, fault in faults.items():
            stopped = f"Round {self.server_round} stopped at {site}: {fault}."
            if fault == messages.BUDGET_SPENT and self.server_round > 1:
                raise FedLNLError(f"{stopped} To keep the model so far, set federation.rounds={self.server_round - 1}.")
            if has_diverged(fault) and attempt >= (TRIES_OF_A_DIVERGED_ROUND if is_open else 1):
                raise FedLNLError(f"{stopped} {DIVERGENCE_REMEDY}")
            if fault == messages.BUDGET_SPENT or (not is_open and attempt >= _TRIES_IN_A_REHEARSAL):
                raise FedLNLError(f"{stopped} This job needs every site. No finished round is lost.")

    def _unsound(self, fault: str) -> FedLNLError:
        return FedLNLError(
            f"The total of round {self.server_round} cannot be right: {fault}. Some site has sent wrong numbers. Have "
            "the sites check their version and logs, then run the same command again."
        )

    def _refusal(self, need: str) -> str:
        return (
            f"method={self.link.job.method.name} needs {need}, which the `privacy` settings rule out. Choose another."
        )


def _of_all(form: ReplyForm, sites: int) -> ReplyForm:
    """Return the form of a total. Its rows are checked by each site."""
    arrays = {
        group: {
            name: replace(each, low=min(each.low * sites, 0), high=max(each.high * sites, 0), per_row=None)
            for name, each in forms.items()
        }
        for group, forms in form.weighted(1).arrays.items()
    }
    return ReplyForm(arrays, counts=form.counts)
