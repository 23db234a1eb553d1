"""The scores that follow from the sites' tallies: each site's own, and those of all held-out rows together."""

import logging
from typing import Any

import numpy as np
from flwr.app import RecordDict

from common.protocol.messages import TALLY, tensors_in, values_in
from common.protocol.statistics import ArrayForm, ReplyForm
from common.scores.card import FIGURES, Card, score_tally
from common.scores.tally import ScoreTally
from server.roster import Member

logger = logging.getLogger("fedlnl.server")

NO_SCORES = dict.fromkeys(("scored_rows", "scored_on", *FIGURES))


class SiteScores:
    def __init__(self, class_count: int, positive: int | None) -> None:
        self._positive, self._pooled = positive, ScoreTally.empty(class_count)
        forms = {name: ArrayForm(each.shape, "int32", 0, 2**31) for name, each in self._pooled._asdict().items()}
        self._form = ReplyForm({TALLY: forms})

    def take_in(self, member: Member, reply: RecordDict) -> Card:
        """Return a site's figures, and pool its tally. A site with few rows sends none."""
        if TALLY not in reply:
            return {}
        rows = member.rows + member.held_out
        if not (fault := self._form.fault(reply, rows)):
            tally = ScoreTally(**{name: each.long().numpy() for name, each in tensors_in(reply, TALLY).items()})
            fault = None if 0 < tally.rows <= rows and tally.adds_up() else "its tally does not add up"
        if fault:
            logger.warning("The scores of %s are left out: %s", member.name, fault)
            return {}
        unseen = values_in(reply).get("unseen") is True
        if unseen and member.held_out:
            self._pooled.add(tally)
        card = score_tally(tally, self._positive)
        rows_used = {"scored_rows": tally.rows, "scored_on": "unseen_rows" if unseen else "training_rows"}
        return rows_used | {key: card[key] for key in FIGURES}

    def pooled(self) -> Card:
        return score_tally(self._pooled, self._positive)

    def stored(self) -> dict[str, Any]:
        return {name: each.tolist() for name, each in self._pooled._asdict().items()} if self._pooled.rows else {}

    def restore(self, stored: dict[str, Any]) -> None:
        if stored:
            self._pooled = ScoreTally(**{name: np.array(each) for name, each in stored.items()})
