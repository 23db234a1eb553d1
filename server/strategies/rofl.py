"""RoFL at the server (Yang et al., IEEE Intelligent Systems 2022): one centroid of the last features for each class."""

from collections.abc import Mapping
from typing import Any

import torch
from flwr.app import Message
from torch import Tensor, nn

from common.errors import InputError
from common.protocol.messages import ARRAYS, tensors_in
from common.protocol.statistics import ArrayForm
from common.sections import Auto, MethodOptions, Share
from common.settings import Settings
from server.roster import Member
from server.strategies.fedavg import MethodState, Strategy

_USUAL_FORGET_RATE = 0.2


class ForgetOptions(MethodOptions):
    forget_rate: Auto | Share = "auto"
    """The share of each batch that is dropped. `auto` is `noise.rate`, or else 0.2."""

    def rate_in(self, settings: Settings) -> float:
        return (settings.noise.rate or _USUAL_FORGET_RATE) if self.forget_rate == "auto" else self.forget_rate


def merge_centroids(old: Tensor, by_site: Tensor) -> Tensor:
    """Weigh each site's centroid by its cosine with the old one. Without an old one, all that exist count alike."""
    weights = torch.where(
        old.any(1), nn.functional.cosine_similarity(by_site, old[None], dim=2), by_site.any(2).float()
    )
    weights = weights.clamp_min(0)[..., None]
    return torch.where(weights.sum(0) > 0, (weights * by_site).sum(0) / weights.sum(0), old)


class RoFLStrategy(Strategy):
    Options = ForgetOptions
    needs_single_replies = True  # a centroid's weight depends on the centroid

    def attach(self, state: MethodState, members: Mapping[str, Member]) -> None:
        if "centroids" not in state.arrays:
            matrices = [weights for weights in state.weights.values() if weights.ndim == 2]
            if not matrices or len(matrices[-1]) != len(self.briefing.classes):
                raise InputError("method=rofl needs a model that ends in a linear layer. Choose another model.")
            state.arrays["centroids"] = torch.zeros_like(matrices[-1])
        super().attach(state, members)

    def site_values(self, site: str) -> dict[str, Any]:
        return {"forget_rate": self.options.rate_in(self.settings)}

    def collected_arrays(self) -> dict[str, ArrayForm]:
        return {"centroids": ArrayForm(tuple(self.state.arrays["centroids"].shape))}

    def absorb(self, server_round: int, replies: Mapping[str, Message]) -> None:
        by_site = torch.stack([tensors_in(reply.content, ARRAYS)["centroids"] for reply in replies.values()])
        self.state.arrays["centroids"] = merge_centroids(self.state.arrays["centroids"], by_site)
