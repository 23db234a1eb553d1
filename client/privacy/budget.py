"""A job's ε at a site. Each noisy answer is charged before it leaves, and kept for a repeated question."""

import json
import math
import secrets
from collections.abc import Callable
from pathlib import Path

import safetensors.torch
from flwr.app import RecordDict

from client.privacy.ledger import Entry, Ledger
from client.privacy.terms import Terms
from client.refusal import Refusal
from client.site import Site
from client.state import job_folder
from common.files import FORMAT_VERSION, write_bytes
from common.privacy.accounting import Release, epsilon_of, multiplier_for, multiplier_of_share
from common.protocol import messages
from common.protocol.messages import Tensors, pack, tensors_in, values_in

_MOST_BEFORE_TRAINING = 0.9


class Budget:
    """The server says how to divide the budget. The site works out the noise, and keeps the sum within the job's ε."""

    def __init__(self, site: Site, terms: Terms) -> None:
        privacy = terms.job.privacy
        assert privacy.epsilon
        self._terms, self._epsilon, self._delta = terms, privacy.epsilon, privacy.delta
        self._ledger, self._folder = Ledger(site), job_folder(site.state_folder, terms.envelope)
        self._entries: list[Entry] = self._ledger.jobs[terms.key]["releases"]

    def answer(self, request: RecordDict, draw: Callable[[], tuple[Entry, RecordDict]]) -> RecordDict:
        """`draw` returns what `for_sum` or `for_round` gave it, and its reply, which may then be repeated for free."""
        server_round, question = self._terms.envelope.round, self._terms.question(request)
        if not (path := self._folder / f"{server_round}-{question}.answer").exists():
            # A second draw would let the server average this site's part of the shared noise away.
            if any(each["question"] == question and each.get("shared_by", 1) > 1 for each in self._entries):
                raise Refusal(messages.BUDGET_SPENT)
            entry, reply = draw()
            _store(path, {"id": secrets.token_hex(8), "question": question, "round": server_round} | entry, reply)
        entry, reply = _load(path)
        if entry not in self._entries:
            self._check(entry)
            self._entries.append(entry)
            self._ledger.save()
        self.forget_answers(before=server_round - 1)  # a damaged checkpoint takes the server one round back
        return reply

    def forget_answers(self, before: float = math.inf) -> None:
        for path in self._folder.glob("*.answer"):
            if int(path.name.partition("-")[0]) < before:
                path.unlink()

    def for_sum(self, what: str, share: float) -> Entry:
        if not 1e-6 <= share <= 1:
            raise Refusal("the share of ε makes no sense")
        return {
            "what": what,
            "share": share,
            **Release(multiplier_of_share(self._epsilon, self._delta, share))._asdict(),
        }

    def for_round(self) -> Entry:
        """All rounds of DP-SGD are alike, and together take what the sums have left. They go by the noisy row count."""
        if earlier := self._rounds:
            return {key: earlier[0][key] for key in ("what", "rows", *Release._fields)}
        job, counts = self._terms.job, [entry["rows"] for entry in self._entries if "rows" in entry]
        if not counts or sum(entry["share"] for entry in self._entries) > _MOST_BEFORE_TRAINING:
            raise Refusal(messages.BUDGET_SPENT)
        rate = min(1.0, job.train.batch_size / counts[-1])
        steps = job.train.epochs * math.ceil(counts[-1] / job.train.batch_size)
        multiplier = multiplier_for(self._epsilon, self._delta, rate, steps * job.rounds, self._releases)
        return {"what": "weights", "rows": counts[-1], **Release(multiplier, rate, steps)._asdict()}

    def spent(self) -> float:
        return epsilon_of(self._releases, self._delta)

    @property
    def _releases(self) -> tuple[Release, ...]:
        return tuple(Release(*(entry[key] for key in Release._fields)) for entry in self._entries)

    @property
    def _rounds(self) -> list[Entry]:
        return [entry for entry in self._entries if "share" not in entry]

    def _check(self, entry: Entry) -> None:
        if "share" in entry:
            is_left = not self._rounds and sum(each["share"] for each in (entry, *self._entries)) <= 1 + 1e-9
        else:
            is_left = len(self._rounds) < self._terms.job.rounds and self.for_round().items() <= entry.items()
        if not is_left:
            raise Refusal(messages.BUDGET_SPENT)


def _store(path: Path, entry: Entry, reply: RecordDict) -> None:
    tensors = {f"{group}/{name}": each.clone() for group in reply for name, each in tensors_in(reply, group).items()}
    notes = {"format_version": str(FORMAT_VERSION), "entry": json.dumps(entry), "values": json.dumps(values_in(reply))}
    write_bytes(path, safetensors.torch.save(tensors, notes), private=True)


def _load(path: Path) -> tuple[Entry, RecordDict]:
    groups: dict[str, Tensors] = {messages.ARRAYS: {}}
    with safetensors.safe_open(path, "pt") as file:
        for key in file.keys():  # noqa: SIM118
            group, name = key.split("/", 1)
            groups.setdefault(group, {})[name] = file.get_tensor(key)
        notes = file.metadata()
    return json.loads(notes["entry"]), pack(json.loads(notes["values"]), **groups)
