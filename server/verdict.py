"""The federation's verdict on its labels, in three exchanges: pool the anchors, agree on a slope, and test."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import astuple, dataclass, fields, replace
from typing import Any, Self

import numpy as np
import torch
from flwr.app import Message

from common.noise.anchors import pair_shares
from common.noise.evidence import Finding, pooled
from common.protocol import messages
from common.protocol.messages import Tensors
from common.protocol.statistics import ArrayForm, ReplyForm
from common.seeds import generator
from server.roster import MOST_ASKED_AT_ONCE, Member

Ask = Callable[[Sequence[Message], ReplyForm], Mapping[str, Message]]

_FEWEST_SITES_ASKED, _ROWS_ASKED = 20, 20_000
_ABSORBED = 0.05
"""The share of the early model's wrong labels that the final one may miss, and still be the judge."""


@dataclass(frozen=True)
class Verdict:
    finding: Finding
    has_evidence: bool
    """In all sites' labels together, or in one site's alone."""
    pairs: np.ndarray
    """(K, K): the anchors by predicted class and given label."""
    counts: np.ndarray
    """(K, K): the expected rows by true class and given label, if there is noise."""
    by_early_model: bool = False

    def transition(self) -> torch.Tensor:
        return torch.from_numpy(pair_shares(self.counts * self.has_evidence))

    def for_sites(self) -> Tensors:
        finding = torch.tensor(astuple(self.finding), dtype=torch.float64)
        return {"finding": finding, "pairs": torch.from_numpy(self.pairs)}

    def tensors(self) -> Tensors:
        flags = torch.tensor([self.has_evidence, self.by_early_model])
        return self.for_sites() | {"counts": torch.from_numpy(self.counts), "flags": flags}

    @classmethod
    def of(cls, tensors: Tensors) -> Self:
        finding, (has_evidence, by_early_model) = Finding(*tensors["finding"].tolist()), tensors["flags"].tolist()
        return cls(finding, has_evidence, tensors["pairs"].numpy(), tensors["counts"].numpy(), by_early_model)


def enough_sites(members: Mapping[str, Member], seed: int) -> list[Member]:
    """More would add little to the federation's figures. Every site still tests its own labels at the end."""
    shuffled = [members[name] for name in generator(seed, "verdict").permutation(sorted(members)).tolist()]
    needed = int(np.searchsorted(np.cumsum([member.rows for member in shuffled]), _ROWS_ASKED)) + 1
    return shuffled[: min(max(needed, _FEWEST_SITES_ASKED), MOST_ASKED_AT_ONCE)]


@dataclass(frozen=True)
class EvidenceQuery:
    """Asks some sites what a model shows of their labels. Its methods return None if no site answers."""

    sites: Sequence[Member]
    classes: int
    arrays: Tensors
    """The method's, which go with any weights."""
    ask: Ask

    def _weigh(self, weights: Tensors) -> Verdict | None:
        pairs, _ = self._exchange(messages.ANCHORS, ReplyForm(), weights, {})
        alone = self._test(weights, {"pairs": torch.from_numpy(pairs)})
        return alone and self._test(weights, alone.for_sites())

    def conclude(self, final: Tensors, early: Tensors) -> Verdict | None:
        """`early` is the model from before it could memorise rows. It judges if the final one has absorbed errors."""
        verdict, earlier = self._weigh(final), self._weigh(early) if early else None
        found = verdict.finding.share if verdict and verdict.has_evidence else 0
        if earlier and earlier.has_evidence and found < (1 - _ABSORBED) * earlier.finding.share:
            return replace(earlier, by_early_model=True)
        return verdict

    def _test(self, weights: Tensors, told: Tensors) -> Verdict | None:
        form = ReplyForm(numbers=tuple(field.name for field in fields(Finding)), counts=("rows",))
        counts, answers = self._exchange(messages.EVIDENCE, form, weights, told)
        if not counts.any():
            return None
        findings = [Finding(*(each[field.name] for field in fields(Finding))) for each in answers]
        together = pooled(findings)
        return Verdict(together, any(each.is_evidence for each in (together, *findings)), told["pairs"].numpy(), counts)

    def _exchange(
        self, kind: str, form: ReplyForm, weights: Tensors, told: Tensors
    ) -> tuple[np.ndarray, list[dict[str, Any]]]:
        groups = {messages.WEIGHTS: weights, messages.ARRAYS: self.arrays, messages.VERDICT: told}
        records = {name: messages.to_record(tensors) for name, tensors in groups.items()}
        requests = [Message(messages.pack(None, **records), site.node_id, kind) for site in self.sites]
        total = np.zeros((self.classes, self.classes), np.float32)
        form = replace(form, arrays={messages.ARRAYS: {"table": ArrayForm(total.shape, low=0)}})
        contents = [reply.content for reply in self.ask(requests, form).values()]
        for content in contents:
            total += messages.tensors_in(content, messages.ARRAYS)["table"].numpy()
        return total, list(map(messages.values_in, contents))
