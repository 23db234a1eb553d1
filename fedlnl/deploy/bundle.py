"""A bundle: the folder that holds all that one party needs, and nothing of another's."""

import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Self

import safetensors.torch

from common.classifier import Tensors
from common.encoding import Encoding
from common.errors import InputError
from common.files import read_json, reading
from fedlnl.deploy.address import Address
from fedlnl.deploy.credentials import load_public_key
from fedlnl.runtimes.flower_internals import key_bytes

logger = logging.getLogger("fedlnl.server")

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

    def backbone_weights(self) -> Tensors:
        try:
            with reading(self.folder / BACKBONE):
                return safetensors.torch.load((self.folder / BACKBONE).read_bytes())
        except safetensors.SafetensorError:
            raise InputError(f"{self.folder / BACKBONE} is damaged. Copy the bundle again.") from None


class Registry:
    """The admitted sites: one public key each, under sites/ in the server's bundle. Changes take effect at once."""

    def __init__(self, server_bundle: Path) -> None:
        self.folder = server_bundle / "sites"
        self._cache: dict[tuple[Path, int], bytes | None] = {}

    def admitted(self) -> dict[bytes, str]:
        return self._names("pub")

    def revoked(self) -> dict[bytes, str]:
        return self._names("revoked")

    def names(self) -> list[str]:
        return sorted(self.admitted().values())

    def _names(self, suffix: str) -> dict[bytes, str]:
        keys = {path.stem: self._key(path) for path in self.folder.glob(f"*.{suffix}")}
        return {key: name for name, key in keys.items() if key}

    def _key(self, path: Path) -> bytes | None:
        try:
            stamp = path, path.stat().st_mtime_ns
        except FileNotFoundError:
            return None
        if stamp not in self._cache:
            try:
                self._cache[stamp] = key_bytes(load_public_key(path))
            except InputError as error:
                logger.warning("%s", error)
                self._cache[stamp] = None
        return self._cache[stamp]
