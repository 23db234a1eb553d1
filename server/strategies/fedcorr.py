"""FedCorr at the server (Xu et al., CVPR 2022), in three stages.

1. Sites train one after another, in passes. After each pass, those of high intrinsic dimension relabel their suspects.
2. FedAvg among the clean sites. At its end, the noisy ones relabel all rows that the model is sure of.
3. FedAvg among all.
"""

import math
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
from flwr.app import Message
from flwr.serverapp import Grid
from pydantic import PositiveInt

from common.noise.mixtures import chance_of_low_group
from common.protocol.messages import ARRAYS, TRAIN, tensors_in, to_record, values_in
from common.protocol.statistics import ArrayForm, ReplyForm
from common.sections import MethodOptions, Share
from common.seeds import generator
from server.send import Send
from server.strategies.fedavg import Strategy


class StageOptions(MethodOptions):
    passes: PositiveInt = 5
    """How often each site is visited in the first stage, which finds the noisy sites."""
    first_stage: Share = 0.2
    """The largest share of the rounds for the first stage. It makes fewer passes to fit, but at least one."""
    clean_limit: Share = 0.1
    """A site counts as clean if its estimated share of wrong labels is at most this."""


class Plan(NamedTuple):
    pass_rounds: int
    first_end: int
    second_end: int


def plan_stages(rounds: int, sites: int, sites_per_round: int, options: StageOptions) -> Plan:
    """The two later stages share the rounds that the first leaves."""
    pass_rounds = math.ceil(sites / sites_per_round)
    first_end = pass_rounds * max(1, min(options.passes, int(options.first_stage * rounds / pass_rounds)))
    return Plan(pass_rounds, first_end, first_end + max(1, (rounds - first_end) // 2))


class FedCorrStrategy(Strategy):
    """`state.values` holds the plan, and by site the summed dimensions and the noisy ones' estimated noise."""

    Options = StageOptions
    needs_single_replies = True  # it tells the noisy sites from the clean ones

    @property
    def plan(self) -> Plan:
        if "plan" not in self.state.values:
            sizes = self.state.planned_rounds, len(self.members), self.settings.federation.sites_per_round
            self.state.values |= {"plan": plan_stages(*sizes, self.options), "dimensions": {}, "noise": {}}
        return Plan(*self.state.values["plan"])

    def collected_arrays(self) -> dict[str, ArrayForm]:
        return {"dimension": ArrayForm((1,), low=0)}

    def site_values(self, site: str) -> dict[str, Any]:
        return {"noise_estimate": self.state.values["noise"].get(site, 0.0)}

    def absorb(self, server_round: int, replies: Mapping[str, Message]) -> None:
        dimensions = self.state.values["dimensions"]
        for site, reply in replies.items() if server_round <= self.plan.first_end else ():
            dimensions[site] = dimensions.get(site, 0.0) + float(tensors_in(reply.content, ARRAYS)["dimension"])

    def choose_sites(self, server_round: int) -> list[str]:
        noise, limit = self.state.values["noise"], self.options.clean_limit
        clean = [site for site in self.members if noise.get(site, 0) <= limit]
        sites = clean if clean and server_round <= self.plan.second_end else self.members
        return self.draw_sites(sites, self.settings.federation.sites_per_round, "sites", server_round)

    def play_round(self, server_round: int, grid: Grid, send: Send) -> dict[str, Any]:
        plan = self.plan
        if server_round <= plan.first_end:
            metrics = self._screen(server_round, send)
            if server_round % plan.pass_rounds == 0:
                self._find_noisy_sites(send)
            return metrics | {"stage": 1}
        metrics = super().play_round(server_round, grid, send)
        if server_round == plan.second_end:
            self._ask("relabel_all", self.state.values["noise"], ReplyForm(), send)
        return metrics | {"stage": 2 if server_round <= plan.second_end else 3}

    def _screen(self, server_round: int, send: Send) -> dict[str, Any]:
        """Visit this round's part of the pass. Each site starts from the last one's weights."""
        number, part = divmod(server_round - 1, self.plan.pass_rounds)
        order = generator(self.settings.seed, "pass", number).permutation(sorted(self.members))
        values, losses = {"lr": self.learning_rate(server_round), "screening": True}, []
        for site in np.array_split(order, self.plan.pass_rounds)[part].tolist():
            request = self.requests(TRAIN, [site], to_record(self.state.weights), values)
            if reply := send(request, self.train_reply_form(), required=False):
                losses.append(self.take_in(server_round, reply)["train_loss"])
        return {"train_loss": float(np.mean(losses)) if losses else None, "replies": len(losses)}

    def _find_noisy_sites(self, send: Send) -> None:
        dimensions = self.state.values["dimensions"]
        chances = chance_of_low_group(np.array(list(dimensions.values())))
        noisy = [site for site, chance in zip(dimensions, chances, strict=True) if chance < 0.5]
        replies = self._ask("relabel_suspects", noisy, ReplyForm(numbers=("noise_estimate",)), send)
        estimates = {site: values_in(reply.content)["noise_estimate"] for site, reply in replies.items()}
        # A noisy site that did not answer keeps its last estimate, or is taken to be half wrong.
        before = self.state.values["noise"]
        self.state.values["noise"] = {
            site: min(1.0, max(0.0, estimates.get(site, before.get(site, 0.5)))) for site in noisy
        }

    def _ask(self, step: str, sites: Iterable[str], form: ReplyForm, send: Send) -> dict[str, Message]:
        present = sorted(set(sites) & set(self.members))
        return send(self.query(step, present), form, required=False) if present else {}
