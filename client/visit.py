"""One request from the server, unpacked for a trainer."""

from dataclasses import dataclass
from typing import Any

from flwr.app import RecordDict

from client.site import Site
from common.kinds import row_kind
from common.kinds.base import Augmentation
from common.models.architectures import Architecture, find_architecture
from common.models.classifier import Classifier
from common.protocol.messages import ARRAYS, Envelope, Job, Tensors, tensors_in
from common.settings import rounds_in


@dataclass(frozen=True)
class Visit:
    site: Site
    job: Job
    envelope: Envelope
    content: RecordDict
    values: dict[str, Any]
    """The request's single values, such as this round's learning rate."""
    classifier: Classifier
    """Loaded with the request's weights."""
    state: Tensors
    """What the method left here at the last accepted visit. Changes to it are saved."""

    @property
    def place(self) -> tuple[int, int, str]:
        """What this visit's randomness follows from, beside the seed."""
        return self.envelope.round, self.envelope.step, self.site.name

    @property
    def architecture(self) -> Architecture:
        return find_architecture(self.job.model, self.site.encoding)

    @property
    def augmentation(self) -> Augmentation | None:
        architecture, augment = self.architecture, self.job.train.augment
        wanted = architecture.convolutional if augment == "auto" else augment
        return row_kind(self.site.encoding).augmentation(architecture.max_shift) if wanted else None

    @property
    def max_shift(self) -> int | None:
        """How far augmentation moves an image; None if there is no augmentation."""
        return getattr(self.augmentation, "max_shift", None)

    def is_past(self, share: float) -> bool:
        """Whether this share of the planned rounds is over."""
        return self.envelope.round > rounds_in(share, self.values["planned_rounds"])

    def ramp(self, length: float, start: float = 0) -> float:
        """Rise from 0 to 1. `length` and `start` are shares of the planned rounds."""
        rounds, before = (rounds_in(share, self.values["planned_rounds"]) for share in (length, start))
        return min(1.0, max(0.0, (self.envelope.round - 1 - before) / rounds)) if rounds else float(self.is_past(start))

    def arrays(self, group: str = ARRAYS) -> Tensors:
        """Return a copy of a group of the request's tensors, on the site's device."""
        return {
            name: tensor.to(self.site.device, copy=True) for name, tensor in tensors_in(self.content, group).items()
        }
