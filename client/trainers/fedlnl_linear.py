"""A noise-corrected linear model at a site: sums over its rows, and no training of its own."""

from collections.abc import Callable, Iterator
from functools import cached_property

import numpy as np
import torch
from flwr.app import RecordDict
from torch import Tensor

from client.report.alone import check_enough_rows, deadline_check
from client.report.scoring import Outputs, sample_rows
from client.trainers.fedavg import Trainer
from client.visit import Visit
from common.linear import solver
from common.linear.search import Geometry, Search
from common.linear.sums import FOLDS, Sums, add_up, all_logits, assign_folds, sum_rows, unseen_logits, with_constant
from common.protocol.messages import ARRAYS, pack, tensors_in

_LOGITS_AT_ONCE, _FEWEST_ROWS_AT_ONCE = 2**17, 128  # about what stays in a CPU's cache


class SiteRows:
    def __init__(self, visit: Visit, most: int | None = None) -> None:
        rows = np.arange(len(visit.site.rows))
        self._visit, self._trained = visit, sample_rows(visit, rows, most) if most else rows

    def solve(self, with_correction: bool, check_time: Callable[[], None] = lambda: None) -> Tensor:
        """Return the fits that the site would get from its own sums alone."""
        deviations = solver.prior_deviations(self._visit.classifier.preprocess.widths)
        gram = self.gram() / len(self._trained)
        geometry, search = Geometry(gram, deviations), Search.start(deviations, len(self._visit.site.classes))
        for step in range(1, 1 + (solver.ROUNDS if with_correction else solver.PLAIN_ROUNDS)):
            check_time()
            sums = self.sums(search.in_units(search.trial, deviations), search.transitions, gram[-1])
            search = solver.advance(search, sums, geometry, step) if with_correction else search.after(sums, geometry)
        return search.best_fits(deviations, gram[-1], with_correction)

    def sums(self, weights: Tensor, matrices: Tensor, mean: Tensor) -> Sums:
        weights = weights.mT.contiguous().mT  # once, and not for each block
        candidates = weights, matrices, mean @ weights
        return add_up(sum_rows(*block, *candidates) for block in self._blocks(self._trained, weights))

    def gram(self) -> Tensor:
        blocks = self._blocks(self._trained, torch.empty(1, _FEWEST_ROWS_AT_ONCE))
        return sum((features.T @ features for features, _, _ in blocks), torch.tensor(0.0))

    def unseen_logits(self, rows: np.ndarray, fits: Tensor) -> Iterator[Tensor]:
        """Score each of these places in `site.data.rows` by the one of a candidate's fits that left it out."""
        for features, _, folds in self._blocks(rows, fits):
            yield unseen_logits(all_logits(features, fits), folds).T.float()

    @cached_property
    def _folds(self) -> Tensor:
        site = self._visit.site
        folds = assign_folds((row for block in site.rows.blocks() for row in block.inputs), self._visit.job.seed)
        return torch.cat([folds, torch.full((len(site.data.ids) - len(folds),), FOLDS)])

    def _blocks(self, rows: np.ndarray, weights: Tensor) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
        """Yield features, labels and folds."""
        site, size = self._visit.site, max(_FEWEST_ROWS_AT_ONCE, _LOGITS_AT_ONCE // weights[..., 0, :].numel())
        for block, folds in zip(site.data.rows[rows].blocks(size), self._folds[rows].split(size), strict=True):
            features = self._visit.classifier.preprocess(torch.from_numpy(block.inputs).to(site.device))
            yield with_constant(features.cpu()), torch.tensor(block.labels), folds


class FedLNLLinearTrainer(Trainer):
    def train(self) -> RecordDict:
        asked, rows = tensors_in(self.visit.content, ARRAYS), SiteRows(self.visit)
        sums = rows.sums(asked["weights"], asked["matrices"], asked["mean"])._asdict()
        return pack(
            {"rows": len(self.visit.site.rows)},
            arrays=sums | ({"gram": rows.gram()} if self.visit.values["gram"] else {}),
        )

    @classmethod
    def judging_logits(cls, visit: Visit) -> Iterator[Tensor]:
        fits = tensors_in(visit.content, ARRAYS)["judge"]
        return SiteRows(visit).unseen_logits(np.arange(len(visit.site.data.rows)), fits)

    @classmethod
    def shared_logits(cls, visit: Visit) -> Outputs:
        if visit.site.data.held_out:
            return super().shared_logits(visit)
        rows, fits = sample_rows(visit, np.arange(len(visit.site.rows))), tensors_in(visit.content, ARRAYS)["fits"]
        return Outputs(rows, torch.cat(list(SiteRows(visit).unseen_logits(rows, fits))), unseen=True)

    @classmethod
    def alone_logits(cls, visit: Visit, rows: np.ndarray) -> Tensor:
        """Solve the same model from the site's own sums. It is scored against the given labels, so it takes them."""
        check_enough_rows(visit)
        own = SiteRows(visit)
        return torch.cat(list(own.unseen_logits(rows, own.solve(False, deadline_check(visit)))))
