"""After the last round, the reviewed rows refit the model's last layer. The server sees only sums."""

import logging
from collections.abc import Sequence
from functools import partial

import torch
from flwr.app import Message, RecordDict
from torch import Tensor

from common.devices import using_threads
from common.models.last_layer import LastLayer
from common.protocol import messages
from common.protocol.messages import ARRAYS, Tensors, pack, to_record
from common.protocol.statistics import ArrayForm, ReplyForm
from common.refit.adjustment import FOLDS, Adjustments, Sums
from common.refit.result import Refit, adjusted_width, site_code
from common.refit.search import search
from server.send import Send
from server.totals import Total

logger = logging.getLogger("fedlnl.server")

_PENALTIES = (1e4, 25.0, 1.2, 0.3, 0.08, 0.02)
"""Of the label model's weights. The first, which wins a tie, holds the bias too. The second frees mostly that."""
_LAYER_PENALTY, _MOST_LAYER_PENALTY = 2, 8.0
"""The first is a multiple of the label model's."""
_ROWS_FOR_A_WHOLE_STEP = 100
"""Fewer reviews move the layer only part of the way, as cross-validation on so few rows is itself a guess."""
_LABEL_MODEL_STEPS, _LAYER_STEPS = 24, 12
_SITES_AT_ONCE = 20


class _SiteLost(Exception):
    """Losses over other sites cannot be compared, so the search starts again."""


class RefitQuery:
    def __init__(self, reviewed: Sequence[str], others: Sequence[str], layer: LastLayer, send: Send) -> None:
        """Sites go by name. The `reviewed` ones may have rows to learn from."""
        self._reviewed, self._sites = list(reviewed), list(dict.fromkeys([*reviewed, *others]))
        self._layer, self._send = layer, send
        self._classes = layer.classifier.class_count
        self._width = adjusted_width(layer.width, self._classes)

    def conclude(self, request: RecordDict, accuracy: float | None) -> Refit | None:
        """`request` has the model and the verdict. Sites that fail are dropped."""
        while self._reviewed:
            try:
                with using_threads(1):  # so that the last digits do not depend on the number of cores
                    return self._fit(request, accuracy)
            except _SiteLost:
                logger.warning("The refit starts again, without the sites that were left out")
        return None

    def _fit(self, request: RecordDict, accuracy: float | None) -> Refit:
        form = ReplyForm({ARRAYS: {"sums": ArrayForm((self._width + 1,), "float64")}}, counts=("taught", "reviewed"))
        total = self._total(self._sites, messages.MOMENTS, request, form)
        taught, reviewed = (max(1, int(total.values[name])) for name in form.counts)
        means = total.arrays[ARRAYS]["sums"] / taught
        centre, scale = means[:-1].float(), (means[-1] - means[:-1].square().sum()).clamp_min(1e-12).sqrt().float()
        known = {"centre": centre, "scale": scale[None]}

        ask = partial(self._sums, self._reviewed, messages.LABEL_MODEL, known, 2)
        penalties = torch.tensor(_PENALTIES).repeat_interleave(FOLDS + 1)
        found = search(ask, penalties, (self._width, self._classes, 2), reviewed, _LABEL_MODEL_STEPS)
        scores = found.held_out.view(len(_PENALTIES), -1).sum(1)
        label_models = found.adjustments.view(len(_PENALTIES), FOLDS + 1, -1)[best := int(scores.argmax())]

        ask = partial(self._sums, self._sites, messages.LAST_LAYER, known | {"label_models": label_models}, 1)
        penalties = torch.full((FOLDS + 1,), min(_LAYER_PENALTY * _PENALTIES[best], _MOST_LAYER_PENALTY))
        changes = search(ask, penalties, (self._width, self._classes, 1), taught, _LAYER_STEPS).adjustments
        changes *= min(1, reviewed / _ROWS_FOR_A_WHOLE_STEP)
        before = self._layer.read(messages.tensors_in(request, messages.WEIGHTS))
        return Refit(
            **known,
            label_models=label_models,
            layers=_folded(before, Adjustments.of(changes, self._width, self._classes), centre, scale),
            layer_before=before,
            rows=torch.tensor([reviewed]),
            sites=torch.tensor([site_code(site) for site in self._reviewed]),
            pattern_gain=(scores[best] - scores[0])[None],
            accuracy_before=torch.tensor([torch.nan if accuracy is None else accuracy], dtype=torch.float64),
        )

    def _sums(self, sites: Sequence[str], kind: str, known: Tensors, terms: int, adjustments: Tensor) -> Sums:
        by_fit = ArrayForm((len(adjustments),), "float64")
        forms = by_fit, ArrayForm(tuple(adjustments.shape)), by_fit, ArrayForm((terms,), low=0)
        request = pack(**{messages.REFIT: to_record(known | {"adjustments": adjustments})})
        total = self._total(sites, kind, request, ReplyForm({ARRAYS: dict(zip(Sums._fields, forms, strict=True))}))
        return Sums(**total.arrays[ARRAYS])

    def _total(self, sites: Sequence[str], kind: str, request: RecordDict, form: ReplyForm) -> Total:
        members = self._send.link.roster.members
        requests = [Message(RecordDict(dict(request)), members[site].node_id, kind) for site in sites]
        total = self._send.total(requests, form, required=False, at_once=_SITES_AT_ONCE)
        if lost := set(sites) - total.sites.keys():
            self._reviewed, self._sites = (
                [site for site in each if site not in lost] for each in (self._reviewed, self._sites)
            )
            raise _SiteLost
        return total


def _folded(layer: Tensor, changes: Adjustments, centre: Tensor, scale: Tensor) -> Tensor:
    """Return the (C, D + 1, K) layers whose logits are the adjusted ones."""
    layers = (1 + changes.factors[:, :, None]) * layer
    layers[:, : len(centre)] += changes.weights / scale
    layers[:, -1] += changes.bias - centre @ changes.weights / scale
    return layers
