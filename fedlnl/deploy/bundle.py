"""A bundle: the folder that holds all that one party needs, and nothing of another's."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Self

import safetensors.torch

from common.data.encoding import Encoding
from common.errors import InputError
from common.files import read_json, reading
from common.protocol.messages import Tensors
from fedlnl.transport.address import Address
from fedlnl.transport.node import Dialler
from server.task import TUNED

FACTS, CONFIG, BACKBONE = "bundle.json", "config.yaml", "backbone.safetensors"
SERVER = "server"


@dataclass(frozen=True)
class Bundle:
    folder: Path
    facts: dict[str, Any]

    @classmethod
    def open(cls, folder: Path, role: Literal["server", "site"]) -> Self:
        if not (folder / FACTS).is_file():
            inner = (
                f" It may be {folder / SERVER}, or a folder beside that." if (folder / SERVER / FACTS).exists() else ""
            )
            raise InputError(f"{folder} is not a bundle. Give a folder that `fedlnl provision` wrote.{inner}")
        facts = read_json(folder / FACTS)
        if facts["role"] != role:
            raise InputError(f"{folder} is a {facts['role']}'s bundle. Start it with `fedlnl {facts['role']}`.")
        return cls(folder, facts)

    @property
    def address(self) -> Address:
        return Address.parse(self.facts["address"])

    @property
    def encoding(self) -> Encoding:
        return Encoding(**self.facts["encoding"])

    def dialler(self) -> Dialler:
        return Dialler(self.address, self.folder / "site.key", self.folder / "ca.crt")

    def backbone_weights(self) -> tuple[Tensors, Tensors]:
        """Return those that stay frozen, and those that training starts from."""
        try:
            with reading(self.folder / BACKBONE):
                weights = safetensors.torch.load((self.folder / BACKBONE).read_bytes())
        except safetensors.SafetensorError:
            raise InputError(f"{self.folder / BACKBONE} is damaged. Copy the bundle again.") from None
        first = {name: tensor for name, tensor in weights.items() if name.startswith(TUNED)}
        return {name: tensor for name, tensor in weights.items() if name not in first}, first
