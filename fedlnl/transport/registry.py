"""Which keys the server admits."""

import logging
from pathlib import Path

from cryptography.hazmat.primitives.asymmetric import ec

from common.errors import InputError
from common.files import write_bytes
from fedlnl.transport.credentials import load_public_key, public_line
from fedlnl.transport.superlink import key_bytes

logger = logging.getLogger("fedlnl.server")


class Registry:
    """The admitted sites: one public key each, under sites/ in the server's bundle. Changes take effect at once."""

    def __init__(self, server_bundle: Path) -> None:
        self.folder = server_bundle / "sites"
        self._cache: dict[tuple[Path, int], bytes | None] = {}

    def admit(self, name: str, key: ec.EllipticCurvePublicKey) -> None:
        write_bytes(self.folder / f"{name}.pub", public_line(key))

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
