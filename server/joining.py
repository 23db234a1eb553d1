"""Before the first round: gather the sites, and settle what holds for the whole run."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from flwr.app import Message

from common.errors import InputError, short_list
from common.privacy import FEWEST_ROWS
from common.protocol import messages
from common.protocol.messages import ARRAYS, Tensors, pack
from common.protocol.statistics import ArrayForm, ReplyForm
from common.settings import Settings
from server.cohort import Cohort
from server.identity import RunIdentity
from server.link import Link
from server.noisy_scaling import find_noisy_scaling
from server.noisy_sums import NoisySums
from server.roster import feature_sums_form
from server.scaling import find_scaling, mean_and_deviation, pooled_moments
from server.send import Send
from server.task import Task
from server.totals import Total

_SHARE_OF_THE_COUNT = 0.01
_SIZES = ("rows", "squares", "batches")


class Joining:
    def __init__(self, settings: Settings, task: Task, link: Link, send: Callable[[], Send]) -> None:
        self._settings, self._task, self._link, self._roster, self._send = settings, task, link, link.roster, send

    def gather(self, identity: RunIdentity | None, has_rounds_left: bool) -> None:
        roster, federation = self._roster, self._settings.federation
        if identity:
            self._link.job_id, roster.trusts_reviews, roster.cohort = (
                identity.job_id,
                identity.trusts_reviews,
                identity.cohort,
            )
        if not roster.is_open:
            roster.gather_all()
        if identity:
            identity.check(self._task, roster.members)
            roster.admit = identity.admit
        if has_rounds_left and self._settings.privacy.has_cohort:
            roster.gather_cohort()
            roster.cohort = roster.cohort or Cohort(sites=tuple(sorted(roster.members)))
        elif has_rounds_left and roster.is_open:
            roster.gather(federation.quorum, federation.join_timeout)

    def settle(self, identity: RunIdentity) -> RunIdentity:
        """Return the identity with the features' scaling, and with what the server may know of a cohort."""
        privacy, task, roster = self._settings.privacy, self._task, self._roster
        if privacy.epsilon:
            scaling = self._with_noise()
        else:
            moments = self._securely() if privacy.secure_sums else pooled_moments(roster.feature_sums)
            scaling = task.scaling or find_scaling(task.encoding, moments, roster.members, self._send())
        return replace(identity, scaling=scaling, cohort=roster.cohort)

    def _with_noise(self) -> Tensors:
        sizes = self._total(messages.NOISY_COUNT, ReplyForm(numbers=_SIZES), {"share": _SHARE_OF_THE_COUNT}).values
        self._note(**{name: round(each) for name, each in sizes.items()})
        bounds, sums = self._settings.privacy.bounds, NoisySums(self._send())
        found = find_noisy_scaling(self._task.encoding, bounds, round(sizes["rows"]), sums)
        self._note(share_left=1 - _SHARE_OF_THE_COUNT - found.share, warnings=tuple(found.warnings))
        return found.scaling

    def _securely(self) -> Tensors:
        """Return the features' moments. Their squares are about the mean of all sites, and so need that first."""
        self._withhold_what_few_have()
        forms = feature_sums_form(self._task.encoding)
        squares = {"squares": forms.pop("squares")}
        first = self._total(messages.CENSUS, ReplyForm({ARRAYS: forms}, (*_SIZES, "held_out", "set_aside", "trusted")))
        counts, sums = (first.arrays[ARRAYS][name].numpy() for name in ("counts", "sums"))
        mean = {"mean": torch.from_numpy(sums / np.maximum(counts, 1))}
        second = self._total(messages.SQUARES, ReplyForm({ARRAYS: squares}), arrays=mean)
        self._note(**{name: round(each) for name, each in first.values.items()})
        return mean_and_deviation(counts, sums, second.arrays[ARRAYS]["squares"].numpy())

    def _withhold_what_few_have(self) -> None:
        """A total over one person is that person's value."""
        classes, columns = self._task.classes, [each.name for each in self._task.encoding.columns]
        form = ReplyForm({ARRAYS: {"counts": ArrayForm((len(classes) + len(columns),), "int64", low=0)}})

        def counted() -> list[np.ndarray]:
            return np.split(self._total(messages.CELLS, form).arrays[ARRAYS]["counts"].numpy(), [len(classes)])

        by_class, by_column = counted()
        if by_class.max() < FEWEST_ROWS:
            raise InputError(f"privacy.secure_sums needs {FEWEST_ROWS} rows of some class. Use more rows.")
        self._note(withheld_classes=(rare_classes := tuple(np.flatnonzero(by_class < FEWEST_ROWS).tolist())))
        if columns and by_class[list(rare_classes)].any():  # their rows may have been all that a column had
            by_column = counted()[1]
        rare = rare_classes, tuple(np.flatnonzero(by_column < FEWEST_ROWS).tolist())
        named = zip(("classes", "columns"), (classes, columns), rare, strict=True)
        warnings = [
            f"Under {FEWEST_ROWS} rows in all have these {noun}, so the sites withheld them and the model has not "
            f"learned them: {short_list(names[place] for place in places)}."
            for noun, names, places in named
            if places
        ]
        self._note(withheld_columns=rare[1], warnings=tuple(warnings))

    def _total(self, kind: str, form: ReplyForm, values: dict[str, float] | None = None, **groups: Tensors) -> Total:
        members = self._roster.members.values()
        return self._send().total([Message(pack(values, **groups), each.node_id, kind) for each in members], form)

    def _note(self, **facts: Any) -> None:
        assert self._roster.cohort
        self._roster.cohort = self._roster.cohort.model_copy(update=facts)
