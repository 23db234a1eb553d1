"""One request from the server, unpacked for a trainer."""

from dataclasses import dataclass
from typing import Any

from flwr.app import RecordDict

from client.site import Site
from common.classifier import Classifier, Tensors
from common.messages import ARRAYS, Envelope, Job, tensors_in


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

    def arrays(self, group: str = ARRAYS) -> Tensors:
        """Return a copy of a group of the request's tensors, on the site's device."""
        return {
            name: tensor.to(self.site.device, copy=True) for name, tensor in tensors_in(self.content, group).items()
        }
