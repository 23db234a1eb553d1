"""The server's one public port: TLS by uvicorn, then a gate that lets only the Fleet API reach the SuperLink."""

import logging
import socket
import ssl
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from http import HTTPStatus
from pathlib import Path

import uvicorn
from cryptography.hazmat.primitives.asymmetric import ec
from starlette.datastructures import Headers
from starlette.responses import JSONResponse, PlainTextResponse
from starlette.types import Message, Receive, Scope, Send

from common.errors import FedLNLError, InputError
from common.files import write_bytes
from common.protocol.messages import PACKAGE_VERSION, PROTOCOL_VERSION
from fedlnl.transport.address import Address
from fedlnl.transport.credentials import load_public_key, public_line
from fedlnl.transport.fleet import FLEET_PATHS
from fedlnl.transport.packing import PackedGrid
from fedlnl.transport.superlink import HostedSuperLink, claimed_key, key_bytes

logger = logging.getLogger("fedlnl.server")

# Flower cuts arrays into pieces of 5 MiB, and reads a body before it checks the signature.
_LARGEST_BODY = 6 * 2**20
_SECONDS_BETWEEN_EQUAL_WARNINGS = 60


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


class Gate:
    def __init__(self, link: HostedSuperLink, registry: Registry) -> None:
        self._link, self._registry = link, registry
        self._warned: dict[str, float] = {}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        peer = (scope.get("client") or ("an unknown address",))[0]

        async def noting_refusals(message: Message) -> None:
            if message.get("status") == HTTPStatus.UNAUTHORIZED:
                self.warn(f"a request from {peer}", "its signature is wrong, or its clock")
            await send(message)

        if scope["path"] == "/health":
            health = {"protocol": PROTOCOL_VERSION, "version": PACKAGE_VERSION, "time": time.time()}
            await JSONResponse(health)(scope, receive, send)
        elif refusal := self._refusal(scope):
            self.warn(f"a request from {peer}", refusal[1])
            await PlainTextResponse(refusal[1], refusal[0])(scope, receive, send)
        else:
            await self._link.asgi_app(scope, receive, noting_refusals)

    def _refusal(self, scope: Scope) -> tuple[int, str] | None:
        """Return None for a request that the SuperLink may see."""
        if scope["path"] not in FLEET_PATHS or scope["method"] != "POST":
            return 403, "only the Fleet API is served on this port"
        headers = Headers(scope=scope)
        if (key := claimed_key(headers)) is None:
            return 401, "the request is not signed with a site's key"
        if key not in self._registry.admitted():
            holder = self._registry.revoked().get(key)
            return 403, f"the key of {holder} has been revoked" if holder else "the key is not registered"
        length = headers.get("content-length", "")
        if not length.isdecimal() or int(length) > _LARGEST_BODY or "transfer-encoding" in headers:
            return 413, "the request is too large, or does not give its length"
        self._link.register(key)
        return None

    def warn(self, refused: str, reason: str) -> None:
        if time.monotonic() > self._warned.get(reason, 0):
            self._warned[reason] = time.monotonic() + _SECONDS_BETWEEN_EQUAL_WARNINGS
            logger.warning("Refused %s: %s", refused, reason)


def _noting_failed_handshakes(gate: Gate) -> type[ssl.SSLObject]:
    """Such a connection never reaches the gate, and uvicorn says nothing of it."""

    class Connection(ssl.SSLObject):
        def do_handshake(self) -> None:
            try:
                super().do_handshake()
            except ssl.SSLError as error:
                if error.errno == ssl.SSL_ERROR_SSL:  # and not one that waits for more bytes
                    gate.warn("a connection", f"TLS failed ({str(error.reason).lower().replace('_', ' ')})")
                raise

    return Connection


def open_port(address: Address) -> socket.socket:
    try:
        return socket.create_server(
            (address.host, address.port), family=socket.AF_INET6 if ":" in address.host else socket.AF_INET
        )
    except OSError as error:
        raise FedLNLError(
            f"Cannot listen on {address}: {(error.strerror or '').partition(' (')[0]}. Stop what is using the port, "
            "or forward another and name it with --listen."
        ) from None


@contextmanager
def serving(port: socket.socket, bundle: Path) -> Iterator[PackedGrid]:
    """Yield a grid of the sites that dial in. `bundle` holds the server's certificate and the sites' public keys."""
    registry = Registry(bundle)
    link = HostedSuperLink(registry.admitted)
    config = uvicorn.Config(
        gate := Gate(link, registry),
        ssl_certfile=bundle / "server.crt",
        ssl_keyfile=bundle / "server.key",
        lifespan="off",
        ws="none",
        log_config=None,
        access_log=False,  # the signed headers could be replayed
        server_header=False,
        timeout_keep_alive=75,
        timeout_graceful_shutdown=2,
    )
    # Strangers' requests and dropped connections are routine here, and the roster reports what matters.
    levels = {each: each.level for each in map(logging.getLogger, ("flwr", "uvicorn.error", "asyncio"))}
    for each in levels:
        each.setLevel(logging.CRITICAL)
    server = uvicorn.Server(config)
    config.load()
    assert config.ssl
    config.ssl.sslobject_class = _noting_failed_handshakes(gate)
    thread = threading.Thread(target=server.run, args=([port],), daemon=True)
    thread.start()
    try:
        yield PackedGrid(link)
    finally:
        server.should_exit = True
        thread.join(10)
        for each, level in levels.items():
            each.setLevel(level)
