"""The server's one public port: TLS by uvicorn, then a gate that lets through only what admitted sites need."""

import logging
import socket
import ssl
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import cast

import uvicorn
from cryptography.hazmat.primitives.asymmetric import ec
from starlette.requests import Request
from starlette.responses import JSONResponse, PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from common.errors import FedLNLError, InputError
from common.files import write_bytes
from common.protocol.messages import PACKAGE_VERSION, PROTOCOL_VERSION
from fedlnl.transport.address import Address
from fedlnl.transport.credentials import load_public_key, public_line
from fedlnl.transport.exchange import Exchange
from fedlnl.transport.fleet import FLEET_PATHS, NEXT_PATH, REPLY_PATH
from fedlnl.transport.signing import claimed_key, is_signed, key_bytes
from fedlnl.transport.superlink import HostedSuperLink

logger = logging.getLogger("fedlnl.server")

_LARGEST_BODY = 2**20
"""Of anything but a reply."""
_OLD_SITES_PATH = "/v1/fleet/pull-messages"
"""Where a site of fedlnl 0.1 asks for its first message. It shows a refusal's text to its staff, and exits."""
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
        self._link, self._registry, self.exchange = link, registry, Exchange(link)
        self._warned: dict[str, float] = {}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request, app = Request(scope, receive), cast(ASGIApp, self._link.asgi_app)
        if scope["path"] == "/health":
            app = JSONResponse({"protocol": PROTOCOL_VERSION, "version": PACKAGE_VERSION, "time": time.time()})
        elif isinstance(key := self._sites_key(request), tuple):
            self.warn("a request", key[1], f" (from {request.client.host})" if request.client else "")
            app = PlainTextResponse(key[1], key[0])
        elif scope["path"] in FLEET_PATHS:
            self._link.register(key)
        else:
            app = await self.exchange.answer(request, key)
        await app(scope, receive, send)

    def _sites_key(self, request: Request) -> bytes | tuple[int, str]:
        """Return the key of the admitted site that has signed the request, or a refusal's status and reason."""
        path, headers = request.scope["path"], request.headers
        if path not in (*FLEET_PATHS, NEXT_PATH, REPLY_PATH, _OLD_SITES_PATH) or request.method != "POST":
            return 403, "only the Fleet API is served on this port"
        if (key := claimed_key(headers)) is None:
            return 401, "the request is not signed with a site's key"
        if not (site := self._registry.admitted().get(key)):
            holder = self._registry.revoked().get(key)
            return 403, f"the key of {holder} has been revoked" if holder else "the key is not registered"
        if not is_signed(headers, key):
            return 401, f"it has the key of {site}, but the wrong signature or the wrong time"
        if path == _OLD_SITES_PATH:
            return 403, (
                f"{site} cannot join: it runs an older fedlnl, and the server runs {PACKAGE_VERSION} with protocol "
                f"{PROTOCOL_VERSION}. Upgrade fedlnl at the site"
            )
        length, is_limited = headers.get("content-length", ""), path != REPLY_PATH
        if not length.isdecimal() or (is_limited and int(length) > _LARGEST_BODY) or "transfer-encoding" in headers:
            return 413, "the request is too large, or does not give its length"
        return key

    def warn(self, refused: str, reason: str, origin: str = "") -> None:
        if time.monotonic() > self._warned.get(reason, 0):
            self._warned[reason] = time.monotonic() + _SECONDS_BETWEEN_EQUAL_WARNINGS
            logger.warning("Refused %s: %s%s", refused, reason, origin)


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
def serving(port: socket.socket, bundle: Path) -> Iterator[HostedSuperLink]:
    """Yield a grid of the sites that dial in. `bundle` holds the server's certificate and the sites' public keys."""
    # asyncio leaves Nagle's algorithm on for a socket that it is handed, which delays each message by 40 ms.
    port.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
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
        yield link
    finally:
        server.should_exit = True
        gate.exchange.close()
        thread.join(10)
        for each, level in levels.items():
            each.setLevel(level)
