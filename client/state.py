"""What a method keeps at a site between visits.

Each exchange writes a file of its own, and a request names the one to start from. So work whose reply the server
never accepted leaves no trace, and a resumed run continues exactly where its checkpoint stands.
"""

import hashlib
from pathlib import Path

import safetensors.torch

from common.files import FORMAT_VERSION, check_format, write_bytes
from common.protocol.messages import Envelope, Tensors

# Enough for the server to fall back to its previous checkpoint.
_ROUNDS_KEPT = 3


class StateFolder:
    def __init__(self, folder: Path, envelope: Envelope) -> None:
        # The job id comes from the server, so it is hashed and never used as a path.
        self._folder = folder / hashlib.sha256(envelope.job.encode()).hexdigest()[:16]
        self._envelope = envelope

    def load(self) -> Tensors:
        path = self._path(self._envelope.accepted_round, self._envelope.accepted_step)
        if not path.exists():
            return {}
        with safetensors.safe_open(path, "pt") as file:
            check_format(path, file.metadata()["format_version"])
            return {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118

    def save(self, state: Tensors) -> None:
        on_host = {name: tensor.detach().cpu().contiguous() for name, tensor in state.items()}
        content = safetensors.torch.save(on_host, {"format_version": str(FORMAT_VERSION)})
        write_bytes(self._path(self._envelope.round, self._envelope.step), content)
        files = {path: int(path.name.split("-")[0]) for path in self._folder.glob("*.safetensors")}
        settled = sorted({number for number in files.values() if number <= self._envelope.accepted_round})
        for path, number in files.items():
            if number in settled[:-_ROUNDS_KEPT]:
                path.unlink()

    def _path(self, server_round: int, step: int) -> Path:
        return self._folder / f"{server_round}-{step}.safetensors"
