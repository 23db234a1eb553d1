"""The federation's verdict on its labels: pool the anchors, agree on a slope, test, and warn of its limits."""

from collections.abc import Mapping, Sequence
from dataclasses import astuple, dataclass, fields, replace
from typing import Self

import numpy as np
import torch
from flwr.app import Message

from common.errors import short_list
from common.noise.anchors import MOST_OF_A_ROW, pair_shares
from common.noise.evidence import SUMMANDS, Finding, familiarity, pooled, summands
from common.protocol import messages
from common.protocol.messages import Tensors, values_in
from common.protocol.statistics import ArrayForm, ReplyForm
from common.seeds import generator
from server.roster import MOST_ASKED_AT_ONCE, Member
from server.send import Send
from server.totals import add_up_replies

_FEWEST_SITES_ASKED, _ROWS_ASKED = 20, 20_000
_ABSORBED = 0.05
"""The share of the early model's wrong labels that the final one may miss, and still be the judge."""
_FEWEST_ROWS = 30
_NEAR_THE_DIAGONAL = 0.6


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


def enough_sites(members: Mapping[str, Member], seed: int) -> list[str]:
    """More would add little to the federation's figures. Every site still tests its own labels at the end."""
    shuffled = [members[name] for name in generator(seed, "verdict").permutation(sorted(members)).tolist()]
    needed = int(np.searchsorted(np.cumsum([member.rows for member in shuffled]), _ROWS_ASKED)) + 1
    return [member.name for member in shuffled[: min(max(needed, _FEWEST_SITES_ASKED), MOST_ASKED_AT_ONCE)]]


@dataclass(frozen=True)
class EvidenceQuery:
    """Asks some sites what a model shows of their labels. Its methods return None if no site answers."""

    sites: Sequence[str]
    classes: int
    arrays: Tensors
    """The method's, which go with any weights."""
    send: Send

    def _weigh(self, weights: Tensors) -> Verdict | None:
        total = self.send.total(self._requests(messages.ANCHORS, weights, {}), self._form(MOST_OF_A_ROW["pairs"]))
        first_pass = self._test(weights, {"pairs": total.arrays[messages.ARRAYS]["table"]}) if total.sites else None
        return first_pass and self._test(weights, first_pass.for_sites())

    def conclude(self, final: Tensors, early: Tensors) -> Verdict | None:
        """`early` is the model from before it could memorise rows. It judges if the final one has absorbed errors."""
        verdict, earlier = self._weigh(final), self._weigh(early) if early else None
        found = verdict.finding.share if verdict and verdict.has_evidence else 0
        if earlier and earlier.has_evidence and found < (1 - _ABSORBED) * earlier.finding.share:
            return replace(earlier, by_early_model=True)
        return verdict

    def _test(self, weights: Tensors, known: Tensors) -> Verdict | None:
        requests, form = self._requests(messages.EVIDENCE, weights, known), self._form(per_row=1)
        if self.send.link.roster.cohort:
            total = self.send.total(requests, replace(form, numbers=SUMMANDS))
            sums = total.values
        else:  # single replies let the server bound what each site claims
            names = tuple(field.name for field in fields(Finding))
            replies = self.send(requests, replace(form, numbers=names))
            total = add_up_replies(replies, form, self.send.federation.max_site_share)
            parts = [summands(Finding(*map(values_in(each.content).__getitem__, names))) for each in replies.values()]
            sums = {name: sum(part[name] for part in parts) for name in (*SUMMANDS, "rows")}
        if (counts := total.arrays[messages.ARRAYS].get("table")) is None or not counts.any():
            return None
        together = pooled(sums)
        has_evidence = together.is_evidence or sums["sites_with_evidence"] > 0
        return Verdict(together, has_evidence, known["pairs"].numpy(), counts.numpy())

    def _form(self, per_row: float) -> ReplyForm:
        table = ArrayForm((self.classes, self.classes), low=0, per_row=per_row)
        return ReplyForm({messages.ARRAYS: {"table": table}}, counts=("rows",))

    def _requests(self, kind: str, weights: Tensors, known: Tensors) -> list[Message]:
        groups = {messages.WEIGHTS: weights, messages.ARRAYS: self.arrays, messages.VERDICT: known}
        records = {name: messages.to_record(tensors) for name, tensors in groups.items()}
        members = self.send.link.roster.members
        return [Message(messages.pack(None, **records), members[site].node_id, kind) for site in self.sites]


def label_warnings(
    verdict: Verdict, classes: Sequence[str], rows: int, has_matrix: bool, withheld: Sequence[int] = ()
) -> list[str]:
    """`rows` counts all sites' rows, of which the verdict may rest on a sample."""
    shares, matrix = verdict.counts.sum(0) / verdict.counts.sum(), verdict.transition().numpy()
    enough = (shares * rows).round() >= _FEWEST_ROWS
    mistakes = matrix - np.diag(matrix.diagonal())
    unpredicted = familiarity(verdict.pairs) < 1
    is_unseen = (shares == 0) & ~np.isin(np.arange(len(classes)), withheld)
    by_class = {
        "None of the sites that were asked has the label {}, so the model may not have learned it.": is_unseen,
        f"Too few rows to judge the labels of {{}}: under {_FEWEST_ROWS} in all.": (shares > 0) & ~enough,
        "The model is hardly ever sure of {}, so it cannot tell which of those labels are wrong. To predict that "
        "class, use its probability with a lower threshold.": enough & unpredicted,
    }
    warnings = [
        text.format(short_list([f'"{classes[number]}"' for number in np.flatnonzero(marked).tolist()]))
        for text, marked in by_class.items()
        if marked.any()
    ]
    if close := np.flatnonzero(enough & (mistakes.max(1) > _NEAR_THE_DIAGONAL * matrix.diagonal())).tolist():
        pairs = short_list([f'"{classes[true]}" labelled as "{classes[mistakes[true].argmax()]}"' for true in close])
        warnings.append(
            f"A wrong label is nearly as common as the right one: {pairs}. If it is in fact commoner, the model has "
            "swapped those classes and the matrix cannot be trusted. Check a few of their rows by eye."
        )
    if verdict.pairs.trace() < verdict.pairs.sum() / 2:
        warnings.append(
            "Even where the model is surest, it disagrees with half of the labels or more. Either they are wrong or "
            "the model is too weak for this data, so the estimates cannot be trusted without a look at some rows."
        )
    if verdict.has_evidence and not has_matrix:
        warnings.append(
            "This method learns no matrix, so its model absorbs many wrong labels, and its estimate is low. "
            "method=fedlnl_plus finds more of them."
        )
    return warnings
