"""What a method keeps at a site between visits.

Each exchange writes a file of its own, and a request names the one to start from. So work whose reply the server
never accepted leaves no trace, and a resumed run continues exactly where its checkpoint stands.
"""

import hashlib
import zlib
from pathlib import Path

import safetensors.torch
import torch

from common.files import FORMAT_VERSION, check_format, write_bytes
from common.protocol.messages import Envelope, Tensors

# Enough for the server to fall back to its previous checkpoint.
_ROUNDS_KEPT = 3


class DamagedState(Exception):
    """Its text is the file's path."""


def job_folder(folder: Path, envelope: Envelope) -> Path:
    """The job id comes from the server, so it is hashed and never used as a path."""
    return folder / hashlib.sha256(envelope.job.encode()).hexdigest()[:16]


class StateFolder:
    def __init__(self, folder: Path, envelope: Envelope) -> None:
        self._folder, self._envelope = job_folder(folder, envelope), envelope
        self._accepted = self._path(envelope.accepted_round, envelope.accepted_step)

    def missing(self) -> Path | None:
        """Return the file to start from, if the server names one that is not there."""
        return self._accepted if self._envelope.accepted_round and not self._accepted.exists() else None

    def load(self) -> Tensors:
        if not (path := self._accepted).exists():
            return {}
        try:
            with safetensors.safe_open(path, "pt") as file:
                notes = file.metadata()
                check_format(path, notes["format_version"])
                state = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
        except (safetensors.SafetensorError, OSError, KeyError, TypeError):
            raise DamagedState(path) from None
        if notes.get("checksum") not in (None, _checksum(state)):  # fedlnl 0.1 wrote none
            raise DamagedState(path)
        return state

    def save(self, state: Tensors) -> None:
        on_host = {name: tensor.detach().cpu().contiguous() for name, tensor in state.items()}
        content = safetensors.torch.save(
            on_host, {"format_version": str(FORMAT_VERSION), "checksum": _checksum(on_host)}
        )
        write_bytes(self._path(self._envelope.round, self._envelope.step), content, private=True)
        files = {path: int(path.name.split("-")[0]) for path in self._folder.glob("*.safetensors")}
        settled = sorted({number for number in files.values() if number <= self._envelope.accepted_round})
        for path, number in files.items():
            if number in settled[:-_ROUNDS_KEPT]:
                path.unlink()

    def _path(self, server_round: int, step: int) -> Path:
        return self._folder / f"{server_round}-{step}.safetensors"


def _checksum(state: Tensors) -> str:
    return str(sum(zlib.crc32(each.flatten().view(torch.uint8).numpy().data) for each in state.values()))
