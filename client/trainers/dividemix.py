"""DivideMix (Li et al., ICLR 2020): two networks choose trusted rows for each other; the rest go unlabelled."""

import math
from collections.abc import Iterator
from functools import partial

import torch
from pydantic import NonNegativeFloat, PositiveFloat
from torch import Tensor, nn

from client.batches import Batch, Source
from client.trainers.fedavg import Trainer
from client.trainers.losses import draw_mixing_weight, entropy, row_losses, sharpen
from client.training import Descent
from client.visit import Visit
from common.noise.mixtures import chance_of_low_group
from common.sections import MethodOptions, Share


class DivideMixOptions(MethodOptions):
    warm_up: Share = 0.1
    """The share of the rounds that train plainly, before rows are divided into trusted and unlabelled ones."""
    confidence_penalty: bool = False
    """Subtract the entropy during the warm-up, as the paper does under asymmetric noise."""
    unlabelled_weight: NonNegativeFloat = 25.0
    """The weight λ_u of the rows whose labels are not trusted."""
    ramp: Share = 0.2
    """The share of the rounds over which that weight rises from 0."""
    mixup: PositiveFloat = 4.0
    """The Beta parameter of mixup, which blends pairs of rows. Higher blends more evenly."""


class DivideMixTrainer(Trainer):
    Options = DivideMixOptions

    def __init__(self, visit: Visit) -> None:
        super().__init__(visit)
        options = self.options
        self.unlabelled_weight = options.unlabelled_weight * visit.ramp(options.ramp, start=options.warm_up)
        self.augmentation = visit.augmentation

    def fit(self) -> Tensor:
        networks, losses = self.classifier.networks, []
        descents = [Descent(self.visit, network) for network in networks]
        dividing = self.visit.is_past(self.options.warm_up)
        for _ in range(self.visit.job.train.epochs):
            trusts = [self.trust(network) if dividing else None for network in networks]
            for descent, own, other, trust in zip(descents, networks, networks[::-1], trusts[::-1], strict=True):
                losses.append(self.train_one(descent, own, other, trust))
        return torch.stack(losses).mean()

    def trust(self, network: nn.Module) -> Tensor:
        """Return each row's chance of belonging to the group of small losses."""
        (losses,) = self.classifier.scan(self.visit.site.rows, lambda *batch: [row_losses(*batch)], network)
        return torch.from_numpy(chance_of_low_group(losses.numpy(), iterations=10, added_variance=5e-4)).float()

    def train_one(self, descent: Descent, own: nn.Module, other: nn.Module, trust: Tensor | None) -> Tensor:
        if trust is None or not 0 < int((trust > 0.5).sum()) < len(trust):
            return descent.run(self.shuffler.epoch(self.source), partial(self.warm_up_loss, own))
        other.eval()
        labelled, unlabelled = (self.source.only(side.nonzero()[:, 0]) for side in (trust > 0.5, trust <= 0.5))
        weights = trust[trust > 0.5].to(self.visit.site.device)
        partners: Iterator[Batch] = self.shuffler.endless(unlabelled)

        def loss(batch: Batch) -> Tensor:
            views, partner_views = self.views(batch, labelled), self.views(next(partners), unlabelled)
            with torch.no_grad():
                given = nn.functional.one_hot(batch.labels, self.classifier.class_count).float()
                refined = self.guess([own], views).lerp(given, weights[batch.rows, None])
                guessed = self.guess([own, other], partner_views)
            targets = [sharpen(refined)] * len(views) + [sharpen(guessed)] * len(partner_views)
            return self.mixmatch_loss(
                own, torch.cat(views + partner_views), torch.cat(targets), len(views) * len(given)
            )

        return descent.run(self.shuffler.epoch(labelled), loss)

    def warm_up_loss(self, network: nn.Module, batch: Batch) -> Tensor:
        logits = self.classifier.logits(batch.inputs, network)
        loss = nn.functional.cross_entropy(logits, batch.labels)
        return loss - entropy(logits) if self.options.confidence_penalty else loss

    def views(self, batch: Batch, source: Source) -> list[Tensor]:
        """Without augmentation a second view would equal the first."""
        if not self.augmentation:
            return [batch.inputs]
        changes = self.augmentation.draw(len(batch.rows), None, batch.inputs.device)
        return [batch.inputs, self.classifier.preprocess(self.augmentation.apply(source.stored(batch.rows), changes))]

    def guess(self, networks: list[nn.Module], views: list[Tensor]) -> Tensor:
        inputs = torch.cat(views if len(views[0]) > 1 else views * 2)  # batch norm needs two rows
        probs = torch.stack([self.classifier.logits(inputs, network).softmax(1) for network in networks])
        return probs.view(-1, len(views[0]), self.classifier.class_count).mean(0)

    def mixmatch_loss(self, network: nn.Module, inputs: Tensor, targets: Tensor, labelled: int) -> Tensor:
        """The first `labelled` rows are the labelled ones. Each row keeps the larger part of its mixture."""
        weight, partners = draw_mixing_weight(self.options.mixup), torch.randperm(len(inputs), device=inputs.device)
        own = max(weight, 1 - weight)
        inputs, targets = (
            self.classifier.preprocess.blend(inputs[partners], inputs, own),
            targets[partners].lerp_(targets, own),
        )
        logits = self.classifier.logits(inputs, network)
        probs = logits.softmax(1)
        imbalance = -(probs.mean(0) + 1e-12).log().mean() - math.log(probs.shape[1])
        unlabelled = nn.functional.mse_loss(probs[labelled:], targets[labelled:])
        supervised = nn.functional.cross_entropy(logits[:labelled], targets[:labelled])
        return supervised + self.unlabelled_weight * unlabelled + imbalance
