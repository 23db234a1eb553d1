"""What a site adds up over its rows."""

import zlib
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

FOLDS = 5
SLOPES = (1.0, 1.4, 2.0)
"""A strong penalty finds the best direction among many features, but leaves the model too unsure. So each fit is also
scored with its logits stretched about their mean."""


class Sums(NamedTuple):
    loss: Tensor
    """(C, F): minus the log-likelihood of the rows that each fit trains on."""
    gradient: Tensor
    """(C, F, D, K): of that loss."""
    held_out: Tensor
    """(C, F, slopes): the log-likelihood of the rows that each fit leaves out."""
    curvature: Tensor
    """(C, K, K): the second derivative of the loss by the logits, for the fit on all rows."""
    counts: Tensor
    """(C, K, K): the expected rows by true class and given label, for the same fit."""
    pairs: Tensor
    """(C, K, K): anchors by predicted class and given label, each row predicted by the fit that left it out."""


def add_up(parts: Iterable[Sums]) -> Sums:
    parts = iter(parts)
    total = next(parts)
    for part in parts:
        total = Sums(*map(torch.add, total, part))
    return total


def assign_folds(rows: Iterable[np.ndarray], seed: int) -> Tensor:
    """A row's fold follows from its values, so it is the same at any site. Equal rows take the folds in turn."""
    seen: Counter[int] = Counter()
    folds = []
    for row in rows:
        seen[digest := zlib.crc32(row.tobytes(), seed % 2**32)] += 1
        folds.append((digest + seen[digest]) % FOLDS)
    return torch.tensor(folds, dtype=torch.int64)


def with_constant(features: Tensor) -> Tensor:
    return torch.nn.functional.pad(features.flatten(1).double(), (0, 1), value=1)


def all_logits(features: Tensor, weights: Tensor) -> Tensor:
    """Return (..., K, N) for weights (..., D, K). With the rows last, even two classes' sums are vectorised."""
    return weights.mT.reshape(-1, features.shape[1]).matmul(features.T).view(*weights.shape[:-2], -1, len(features))


def unseen_logits(logits: Tensor, folds: Tensor) -> Tensor:
    """From (..., F, K, N), take each row's logits of the fit that left it out. Fold 5 stands for a row in no fold."""
    return logits.gather(-3, folds.expand(*logits.shape[:-3], 1, logits.shape[-2], -1)).squeeze(-3)


def sum_rows(
    features: Tensor, labels: Tensor, folds: Tensor, weights: Tensor, transitions: Tensor, mean_logits: Tensor
) -> Sums:
    """Candidate c says P(label) = softmax(features @ weights[c, f]) @ transitions[c]."""
    logits, columns = all_logits(features, weights), transitions[:, :, labels]
    probs = logits.softmax(-2)
    joint = probs * columns[:, None]
    likelihood = joint.sum(-2).clamp_min(1e-300)
    posterior, trains = joint.div_(likelihood[:, :, None]), (folds != torch.arange(FOLDS + 1)[:, None]).double()
    given = torch.nn.functional.one_hot(labels, weights.shape[-1]).double()
    centres, own = mean_logits[:, folds].mT, unseen_logits(logits, folds)
    unseen = torch.stack([centres.lerp(own, slope) for slope in SLOPES]).softmax(-2)
    top = unseen[0].topk(2, dim=1)
    leads = (top.values[:, :1] - top.values[:, 1:]).square()
    return Sums(
        loss=-(likelihood.log() * trains).sum(-1),
        gradient=((probs - posterior).mul_(trains[:, None]) @ features).mT,
        held_out=((unseen * columns).sum(-2).clamp_min(1e-300).log() @ (1 - trains).T).permute(1, 2, 0),
        curvature=_covariance(probs[:, -1]) - _covariance(posterior[:, -1]),
        counts=posterior[:, -1] @ given,
        pairs=torch.zeros_like(own).scatter_(1, top.indices[:, :1], leads) @ given,
    )


def _covariance(probs: Tensor) -> Tensor:
    return torch.diag_embed(probs.sum(-1)) - probs @ probs.mT
