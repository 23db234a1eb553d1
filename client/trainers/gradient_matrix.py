"""The methods that train the transition matrix by gradients, together with the network."""

from typing import ClassVar, Literal

import torch
from flwr.app import RecordDict
from pydantic import NonNegativeFloat, PositiveFloat
from torch import Tensor, nn

from client.batches import Batch
from client.optimizers import new_optimizer
from client.trainers.fedavg import Trainer
from client.visit import Visit
from common.noise.transition import corrected_loss, count_pairs, diversity, transition_of
from common.protocol.messages import Tensors, pack
from common.sections import MethodOptions


class MatrixOptions(MethodOptions):
    matrix_optimizer: Literal["sgd", "adam"] = "sgd"
    """The optimiser that learns the transition matrix."""
    matrix_lr: PositiveFloat = 0.01
    """The learning rate for the transition matrix."""


class FedLNLGOptions(MatrixOptions):
    diversity_weight: NonNegativeFloat = 0.01
    """The weight λ of the regulariser, which rewards diverse predictions."""


class VolMinNetOptions(MatrixOptions):
    volume_weight: NonNegativeFloat = 0.0001
    """The weight of the penalty on the matrix's volume, log det T."""


class MatrixTrainer(Trainer):
    Options: ClassVar[type[MethodOptions]] = MatrixOptions

    def __init__(self, visit: Visit) -> None:
        super().__init__(visit)
        options = self.options
        self.form, self.parameters = visit.values["form"], nn.Parameter(visit.arrays()["parameters"])
        own = {"optimizer": options.matrix_optimizer, "lr": options.matrix_lr, "momentum": 0.9, "weight_decay": 0.0}
        self.optimizer = new_optimizer(nn.ParameterList([self.parameters]), visit.job.train.model_copy(update=own))

    def batch_loss(self, batch: Batch) -> Tensor:
        probs, transition = self.classifier.logits(batch.inputs).softmax(1), transition_of(self.parameters, self.form)
        return corrected_loss(probs, transition, batch.labels) + self.penalty(probs, transition)

    def penalty(self, probs: Tensor, transition: Tensor) -> Tensor | float:
        return 0.0

    def before_step(self) -> None:
        if self.parameters.grad is not None:
            self.optimizer.step()
            self.optimizer.zero_grad()

    def reply_arrays(self) -> Tensors:
        return {"parameters": self.parameters}


class FedLNLGTrainer(MatrixTrainer):
    """FedLNL-G, the ablation in Zhou and Wang: FedLNL's loss and regulariser, without its belief."""

    Options = FedLNLGOptions

    def penalty(self, probs: Tensor, transition: Tensor) -> Tensor:
        return -self.options.diversity_weight * diversity(probs)


class VolMinNetTrainer(MatrixTrainer):
    """VolMinNet (Li et al., ICML 2021): of the matrices that explain the labels, prefer that of least volume."""

    Options = VolMinNetOptions

    def penalty(self, probs: Tensor, transition: Tensor) -> Tensor:
        return self.options.volume_weight * torch.linalg.slogdet(transition).logabsdet


class SAdaptationTrainer(MatrixTrainer):
    """S-adaptation (Goldberger and Ben-Reuven, ICLR 2017): the matrix starts from a warmed-up model's confusions."""

    steps = ("count",)

    def batch_loss(self, batch: Batch) -> Tensor:
        return super().batch_loss(batch) if self.visit.values["adapting"] else Trainer.batch_loss(self, batch)

    def count(self) -> RecordDict:
        pairs = self.classifier.scan(self.visit.site.rows, lambda logits, labels: (logits.argmax(1), labels))
        return pack(arrays={"counts": count_pairs(pairs[0], pairs[1], self.classifier.class_count)})
