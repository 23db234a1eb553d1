"""A node's session with the server: it logs in by Flower's Fleet API, and moves its messages as streams."""

import ssl
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Self, TypeVar

import httpx
import numpy as np
from cryptography.hazmat.primitives.asymmetric import ec
from flwr.app import Message
from flwr.proto import fleet_pb2 as fleet
from flwr.proto.heartbeat_pb2 import SendNodeHeartbeatRequest
from flwr.proto.node_pb2 import Node
from flwr.supercore.interceptors.http.runtime_version import RuntimeVersionHttpInterceptor
from flwr.supernode.fleet_http_client import FleetHttpClient
from flwr.supernode.node_auth_http_interceptor import NodeAuthHttpInterceptor

from fedlnl.transport.packing import in_pieces, pack_message, unpack_request
from fedlnl.transport.signing import key_bytes, signed_headers

Result = TypeVar("Result")

FLEET_PATHS = frozenset(f"/v1/fleet/{name}" for name in ("activate-node", "deactivate-node", "send-node-heartbeat"))
"""All that our nodes ask of a SuperLink. They never fetch an app bundle."""
NEXT_PATH, REPLY_PATH = "/v1/messages/next", "/v1/messages/reply"
FIRST_PROTOCOL_WITH_STREAMS = 3
HOLD_SECONDS = 5
"""How long the server holds a question for the next request."""
_TIMEOUT_SECONDS, _TRIES = 30, 2
_MOST_BYTES_IN_TRANSIT, _FEWEST_BYTES_A_SECOND = 2**23, 10_000


class FleetSession:
    """One login of a node, from activation to deactivation.

    A stock SuperNode starts a new Python for each message, polls every 3 s, and runs the code that the server sends.
    This only moves messages, so its user stays warm and calls nothing but the installed app.
    """

    def __init__(self, url: str, key: ec.EllipticCurvePrivateKey, trust: ssl.SSLContext | bool = True) -> None:
        interceptors: Any = [
            RuntimeVersionHttpInterceptor(component_name="SuperNode"),
            NodeAuthHttpInterceptor(key, key.public_key()),
        ]
        self._fleet = FleetHttpClient(url, interceptors=interceptors, verify=trust)
        self._streams = httpx.Client(base_url=url, verify=trust, timeout=_TIMEOUT_SECONDS)
        self._key, self._received = key, ""
        self._node: Node | None = None
        self._ended = threading.Event()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._ended.set()
        if self._node:
            with suppress(httpx.HTTPError):
                self._fleet.DeactivateNode(fleet.DeactivateNodeRequest(node_id=self._node.node_id))
        self._fleet.close()
        self._streams.close()

    def activate(self, heartbeat_seconds: float) -> None:
        """The SuperLink takes the node for gone after twice `heartbeat_seconds` of silence."""
        request = fleet.ActivateNodeRequest(
            public_key=key_bytes(self._key.public_key()), heartbeat_interval=heartbeat_seconds
        )
        self._node = Node(node_id=self._fleet.ActivateNode(request).node_id)
        threading.Thread(target=self._beat, args=(heartbeat_seconds,), daemon=True).start()

    def _beat(self, seconds: float) -> None:
        while not self._ended.wait(seconds / 3):
            with suppress(httpx.HTTPError, RuntimeError, ValueError):  # the next question meets the same fault
                self._fleet.SendNodeHeartbeat(SendNodeHeartbeatRequest(node=self._node, heartbeat_interval=seconds))

    def receive(self) -> Message | None:
        """Return None if no request has come within a few seconds."""
        if not (body := _retried(self._download)):
            return None
        request = unpack_request(body)
        self._received = request.metadata.message_id
        return request

    def _download(self) -> memoryview:
        asked: Any = {"params": {"received": self._received}, "headers": signed_headers(self._key)}
        with self._streams.stream("POST", NEXT_PATH, **asked) as response:
            if response.is_error:
                response.read()
            body, filled = np.empty(int(response.raise_for_status().headers.get("content-length", 0)), np.uint8).data, 0
            for piece in response.iter_raw():
                body[filled : (filled := filled + len(piece))] = piece
        return body

    def send(self, reply: Message) -> bool:
        """Return whether the server still wanted the reply."""
        size = sum(map(len, parts := pack_message(reply)))
        # The answer comes only when the buffers on the way have emptied.
        wait = _TIMEOUT_SECONDS + min(size, _MOST_BYTES_IN_TRANSIT) / _FEWEST_BYTES_A_SECOND
        response = _retried(
            lambda: self._streams.post(
                REPLY_PATH,
                params={"to": reply.metadata.reply_to_message_id},
                headers=signed_headers(self._key) | {"content-length": str(size)},
                content=in_pieces(parts),
                timeout=wait,
            )
        )
        return response.status_code != httpx.codes.GONE and response.raise_for_status().is_success


def _retried(call: Callable[[], Result]) -> Result:
    """One broken connection need not cost the login, and with it the round."""
    for _ in range(_TRIES - 1):
        with suppress(httpx.NetworkError, httpx.RemoteProtocolError):
            return call()
        time.sleep(1)
    return call()
