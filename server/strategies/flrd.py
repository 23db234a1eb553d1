"""FLRD at the server (Nagalapatti et al., AAAI 2022): reward each site by what its choice of rows gains."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Literal

from flwr.app import Message

from common.errors import InputError
from common.protocol.messages import WEIGHTS, Tensors, tensors_in
from common.protocol.statistics import ReplyForm
from common.sections import MethodOptions
from server.strategies.fedavg import Briefing, Strategy

_FULL_WEIGHTS = "full_weights"


class RewardOptions(MethodOptions):
    reward: Literal["loss", "accuracy"] = "loss"
    """What the server compares. Accuracy is the published one, but on a hundred rows it is mostly a tie or chance."""


class FLRDStrategy(Strategy):
    Options = RewardOptions
    needs_single_replies = True  # each site's two models are scored

    def __init__(self, briefing: Briefing) -> None:
        super().__init__(briefing)
        if not briefing.validation:
            remedy = "data.validation=PATH" if self.settings.data.sites else "data.validation_rows=100"
            raise InputError(f"method=flrd needs rows with clean labels at the server. Add {remedy}.")

    def train_reply_form(self) -> ReplyForm:
        form = super().train_reply_form()
        return replace(form, arrays={**form.arrays, _FULL_WEIGHTS: form.arrays[WEIGHTS]})

    def site_values(self, site: str) -> dict[str, Any]:
        """A reward waits until the site is next asked."""
        return {"reward": self.state.values[site]} if site in self.state.values else {}

    def absorb(self, server_round: int, replies: Mapping[str, Message]) -> None:
        for site, reply in replies.items():
            chosen, full = (self._score(tensors_in(reply.content, group)) for group in (WEIGHTS, _FULL_WEIGHTS))
            self.state.values[site] = chosen - full

    def _score(self, weights: Tensors) -> float:
        """Higher is better."""
        return -self.validation_loss(weights) if self.options.reward == "loss" else self.validate(weights)
