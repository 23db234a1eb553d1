"""A site's end of the wire: dialling the server, and answering its messages with the installed ClientApp."""

import ssl
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import httpx
from flwr.app import Context, Message

from common.errors import FedLNLError, InputError, printable
from common.protocol import messages
from common.work import Reminder
from fedlnl.transport.address import Address
from fedlnl.transport.credentials import MAKE_KEY, load_private_key, trust_in
from fedlnl.transport.fleet import FIRST_PROTOCOL_WITH_STREAMS, FleetSession
from fedlnl.transport.grid import new_context

App = Callable[[Message, Context], Message]

# Flower refuses a signature that is over 5 s ahead of the server's clock, or over 305 s behind.
_MOST_SECONDS_AHEAD, _MOST_SECONDS_BEHIND = 4, 240
_TIMEOUT_SECONDS = 20


class Dialler:
    def __init__(self, address: Address, key: Path, authority: Path) -> None:
        """Without the file `authority`, the system's own authorities are trusted."""
        self.address = address
        if not key.exists():
            raise InputError(
                f"{key} is missing. Put there the private key whose public half the coordinator has. "
                f"To make a new pair: {MAKE_KEY}"
            )
        self._key = load_private_key(key)
        self._trust = trust_in(authority if authority.exists() else None)

    @contextmanager
    def session(self, heartbeat_seconds: float = 10) -> Iterator[FleetSession]:
        self._check_server()
        with FleetSession(f"https://{self.address}", self._key, self._trust) as session:
            session.activate(heartbeat_seconds)
            yield session

    def _check_server(self) -> None:
        before = time.time()
        response = httpx.get(f"https://{self.address}/health", verify=self._trust, timeout=_TIMEOUT_SECONDS)
        health = response.raise_for_status().json()
        if health["protocol"] < FIRST_PROTOCOL_WITH_STREAMS:
            mismatch = messages.protocol_mismatch(
                messages.PACKAGE_VERSION, messages.PROTOCOL_VERSION, health["protocol"]
            )
            raise FedLNLError(f"This site cannot join: {mismatch}.")
        servers_time = float(health["time"])
        ahead, behind = before - servers_time, servers_time - time.time()
        if ahead > _MOST_SECONDS_AHEAD or behind > _MOST_SECONDS_BEHIND:
            offset = f"{ahead:,.0f} s ahead of" if ahead > 0 else f"{behind:,.0f} s behind"
            raise FedLNLError(f"This machine's clock is {offset} the server's. Set both by network time.")

    def explain(self, error: Exception) -> str:
        """Return why the connection failed if waiting may help, and raise if it cannot."""
        cause: BaseException | None = error
        while cause and not isinstance(cause, ssl.SSLCertVerificationError):
            cause = cause.__cause__ or cause.__context__
        if isinstance(cause, ssl.SSLCertVerificationError):
            raise FedLNLError(
                f"The certificate of {self.address} is not trusted: {cause.verify_message}. Check this machine's date, "
                "that the bundle is this federation's, and that no proxy opens TLS; then tell the coordinator."
            ) from None
        if not isinstance(error, httpx.HTTPStatusError):
            return printable(error) or type(error).__name__
        if error.response.status_code == httpx.codes.FORBIDDEN:
            raise FedLNLError(
                f"The server refuses this site: {printable(error.response.text)}. Ask the coordinator."
            ) from None
        if error.request.url.path.endswith("activate-node") and error.response.status_code != httpx.codes.UNAUTHORIZED:
            return "this key is still connected, which passes within 20 s unless the site runs twice"
        if error.response.status_code == httpx.codes.CONFLICT:
            return "it had taken this site for gone"
        return f"HTTP status {error.response.status_code}"


def requests_from(session: FleetSession, when_idle: str = "") -> Iterator[Message]:
    reminder = Reminder()
    while True:
        if request := session.receive():
            yield request
            del request  # it holds a model
            reminder = Reminder()
        elif when_idle:
            reminder.say(when_idle)


def answer(app: App, request: Message) -> Message:
    return app(request, new_context(request.metadata.dst_node_id, request.metadata.run_id))
