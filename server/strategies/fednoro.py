"""FedNoRo at the server (Wu et al., IJCAI 2023): find the noisy sites once, and then weigh them by their distance."""

import warnings
from collections import Counter
from collections.abc import Mapping
from itertools import compress
from typing import Any

import numpy as np
from flwr.app import Message
from flwr.serverapp import Grid

from common.protocol.messages import ARRAYS, WEIGHTS, Tensors, tensors_in, values_in
from common.protocol.statistics import ArrayForm, ReplyForm
from common.sections import MethodOptions, Share
from common.settings import rounds_in
from server.send import Send
from server.strategies.fedavg import Strategy
from server.totals import Aggregator, site_shares

_VOTES = 9


class DetectionOptions(MethodOptions):
    warm_up: Share = 0.1
    """The share of the rounds before the noisy sites are told from the clean ones."""


def noisy_sites(losses: np.ndarray) -> np.ndarray:
    """Take the (sites, K) mean losses by label, negative where a site has none, and mark the sites of high losses."""
    from sklearn.mixture import GaussianMixture

    least = np.where(losses < 0, losses.max(0), losses).min(0)
    above = np.where(losses < 0, 0, losses - least)
    if not above.any():
        return np.zeros(len(losses), bool)
    scaled, votes = above / np.maximum(above.max(0), 1e-12), Counter[tuple[bool, ...]]()
    with warnings.catch_warnings(action="ignore"):  # a fit that has not converged still has its vote
        for seed in range(_VOTES):
            mixture = GaussianMixture(2, random_state=seed).fit(scaled)
            votes[tuple(mixture.predict(scaled) == mixture.means_.sum(1).argmax())] += 1
    return np.array(votes.most_common(1)[0][0])


def trust(weights: list[Tensors], is_noisy: list[bool]) -> np.ndarray:
    """Return exp(-d), where d is a model's distance to the nearest clean site's, as a share of the largest."""

    def distance(own: Tensors, other: Tensors) -> float:
        return sum(
            float((each - other[name]).double().norm()) for name, each in own.items() if each.is_floating_point()
        )

    clean = [each for each, noisy in zip(weights, is_noisy, strict=True) if not noisy]
    nearest = np.zeros(len(weights))
    for place in np.flatnonzero(is_noisy).tolist():
        nearest[place] = min((distance(weights[place], each) for each in clean), default=0)
    return np.exp(-nearest / max(nearest.max(), 1e-12))


class FedNoRoStrategy(Strategy):
    Options = DetectionOptions
    needs_single_replies = True  # a site's weight depends on its model

    def site_values(self, site: str) -> dict[str, Any]:
        return {"is_noisy": site in self.state.values.get("noisy", ()), "warm_up_rounds": self._warm_up_rounds}

    def play_round(self, server_round: int, grid: Grid, send: Send) -> dict[str, Any]:
        metrics = super().play_round(server_round, grid, send)
        if server_round == self._warm_up_rounds:
            form = ReplyForm({ARRAYS: {"losses": ArrayForm((len(self.briefing.classes),), low=-1)}})
            replies = send(self.query("class_losses", sorted(self.members)), form, required=False)
            losses = np.array([tensors_in(each.content, ARRAYS)["losses"].tolist() for each in replies.values()])
            self.state.values["noisy"] = list(compress(replies, noisy_sites(losses))) if replies else []
        return metrics

    def take_in(self, server_round: int, replies: Mapping[str, Message]) -> dict[str, Any]:
        rows = [values_in(each.content)["rows"] for each in replies.values()]
        weights = [tensors_in(each.content, WEIGHTS) for each in replies.values()]
        trusted = np.array(rows) * trust(weights, [self.site_values(site)["is_noisy"] for site in replies])
        shares = site_shares(trusted.tolist(), self.settings.federation.max_site_share).tolist()
        aggregator = Aggregator(self.train_reply_form(), {site: (shares[n], 1) for n, site in enumerate(replies)})
        for site, reply in replies.items():
            aggregator.receive(site, reply.content)
        self._advance(server_round, self._take_means(total := aggregator.total()), rows)
        return {"train_loss": total.values["loss"], "replies": len(replies)}

    @property
    def _warm_up_rounds(self) -> int:
        return max(1, rounds_in(self.options.warm_up, self.state.planned_rounds))
