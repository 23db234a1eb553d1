"""DP-SGD (Abadi et al., CCS 2016) for linear models and perceptrons. The site adds all the noise itself."""

import numpy as np
import torch
from flwr.app import RecordDict
from torch import Tensor, nn

from client.optimizers import fresh_optimizer
from client.privacy.budget import Budget
from client.privacy.ledger import Entry
from client.privacy.noisy_sums import row_weights, units_of
from client.privacy.terms import Terms
from client.refusal import Refusal
from client.trainers.losses import row_losses
from client.trainers.private import NoisyModelTrainer
from client.visit import Visit
from common.privacy.noise import secret_generator
from common.protocol.messages import pack


class PrivateTrainer(NoisyModelTrainer):
    def train(self) -> RecordDict:
        layers, is_known = self.classifier.network, (nn.Flatten, nn.Linear, nn.ReLU)
        if not isinstance(layers, nn.Sequential) or any(type(layer) not in is_known for layer in layers):
            raise Refusal("privacy.epsilon does not cover this model")
        budget = Budget(self.visit.site, Terms.of(self.visit.content))
        return budget.answer(self.visit.content, lambda: self._descend(budget.for_round()))

    def row_losses(self, logits: Tensor, labels: Tensor) -> Tensor:
        return row_losses(logits, labels)

    def _descend(self, plan: Entry) -> tuple[Entry, RecordDict]:
        visit, network, random = self.visit, self.classifier.network, secret_generator()
        optimizer, clip = fresh_optimizer(network, visit.job.train, visit.values["lr"]), visit.job.privacy.clip
        sampler, expected = PoissonSampler(units_of(visit.site), random), plan["sampling_rate"] * plan["rows"]
        for _ in range(plan["steps"]):
            sums = self.clipped_gradients(*sampler.draw(plan["sampling_rate"]))
            for parameter, total in zip(network.parameters(), sums, strict=True):
                noise = torch.from_numpy(random.standard_normal(total.shape, np.float32)).to(total.device)
                parameter.grad = total.add_(noise, alpha=plan["multiplier"] * clip).div_(expected)
            optimizer.step()
        return plan, pack({"rows": plan["rows"]}, weights=network.state_dict())

    def clipped_gradients(self, rows: Tensor, weights: Tensor) -> list[Tensor]:
        """Return each parameter's sum over the rows. A linear layer's gradient for one row is an outer product, so its
        length is known without forming it (Goodfellow, 2015)."""
        network, device = self.classifier.network, self.visit.site.device
        assert isinstance(network, nn.Sequential)
        if not len(rows):
            return [torch.zeros_like(each) for each in network.parameters()]
        values, inputs, outputs = self.classifier.preprocess(self.source.stored(rows)), [], []
        for layer in network:
            before, values = values, layer(values)
            if isinstance(layer, nn.Linear):
                inputs.append(before.detach())
                outputs.append(values)
        errors = torch.autograd.grad(self.row_losses(values, self.source.labels[rows.to(device)]).sum(), outputs)
        pairs = list(zip(inputs, errors, strict=True))
        squares = [(each.double().square().sum(1) + 1) * error.double().square().sum(1) for each, error in pairs]
        lengths = torch.stack(squares).sum(0).sqrt()
        factors = (weights.to(device) / (lengths / self.visit.job.privacy.clip).clamp_min(1)).float()
        sums, usable = [], lengths.isfinite()  # an overflow would show that its row is there
        for each, error in pairs:
            scaled = (error * factors[:, None])[usable]
            sums += [scaled.T @ each[usable], scaled.sum(0)]
        return sums


class PrivateKnownTransitionTrainer(PrivateTrainer):
    def __init__(self, visit: Visit) -> None:
        super().__init__(visit)
        self.transition = visit.arrays()["transition"].float()
        if self.transition.shape != (len(visit.site.classes),) * 2:  # or it would fail for some labels only
            raise Refusal("the matrix has the wrong shape")

    def row_losses(self, logits: Tensor, labels: Tensor) -> Tensor:
        return -(logits.softmax(1) * self.transition.T[labels]).sum(1).clamp_min(1e-12).log()


class PoissonSampler:
    """Takes each unit by itself with the same chance, as the accountant assumes."""

    def __init__(self, units: np.ndarray, random: np.random.Generator) -> None:
        self._random, self._weights = random, torch.from_numpy(row_weights(units))
        self._rows = np.split(units.argsort(), np.bincount(units).cumsum()[:-1])

    def draw(self, rate: float) -> tuple[Tensor, Tensor]:
        """Return rows, and their weights. Drawing the number first is the same, and needs no draw for each unit."""
        units = self._random.choice(len(self._rows), self._random.binomial(len(self._rows), rate), replace=False)
        rows = torch.from_numpy(np.concatenate([np.zeros(0, np.int64), *(self._rows[unit] for unit in units)]))
        return rows, self._weights[rows]
