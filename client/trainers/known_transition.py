"""Forward correction with a matrix that is known (Patrini et al., CVPR 2017)."""

from torch import Tensor

from client.batches import Batch
from client.trainers.fedavg import Trainer
from client.visit import Visit
from common.noise.transition import corrected_loss


class KnownTransitionTrainer(Trainer):
    def __init__(self, visit: Visit) -> None:
        super().__init__(visit)
        self.transition = visit.arrays()["transition"]

    def batch_loss(self, batch: Batch) -> Tensor:
        return corrected_loss(self.classifier.logits(batch.inputs).softmax(1), self.transition, batch.labels)
