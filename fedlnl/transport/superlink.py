"""Flower's SuperLink, hosted in the server's own process, and the requests that wait there for their sites."""

import itertools
import os
import threading
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import IO
from unittest.mock import patch

import numpy as np
from flwr.app import Message
from flwr.app.message import make_message
from flwr.common.constant import NOOP_ACCOUNT_NAME, NOOP_FLWR_AID, SUPERLINK_NODE_ID
from flwr.proto.node_pb2 import NodeInfo

from common.protocol.messages import pack
from fedlnl.transport.grid import OwnGrid, crash_reply
from fedlnl.transport.packing import Parts, pack_message, unpack_reply

_WAIT_SECONDS = 0.05


@dataclass
class _Request:
    header: Message
    parts: Parts | None
    """None once the site has it."""
    reply: IO[bytes] | None = None

    @property
    def login(self) -> int:
        return self.header.metadata.dst_node_id

    @property
    def has_lapsed(self) -> bool:
        return time.time() > self.header.metadata.created_at + self.header.metadata.ttl


class HostedSuperLink(OwnGrid):
    """The SuperLink logs nodes in and hears their heartbeats. Messages pass it by, through `exchange.py`.

    So the ServerApp needs neither the Control API nor a SuperExec, and both can stay out of reach. A node gets a new id
    each time that it connects: one that returns has lost its request, and has to say hello again.
    """

    def __init__(self, admitted: Callable[[], Mapping[bytes, str]]) -> None:
        """`admitted` returns the sites' names by their keys."""
        from flwr.superlink.main import create_app

        super().__init__()
        with patch.dict(os.environ):
            os.environ.pop("FLWR_DATABASE", None)  # our own checkpoint is all that must outlive the process
            self.asgi_app = create_app()
        self.asgi_app.state.enable_supernode_auth = True
        self.before_poll: Callable[[], None] = lambda: None
        """May raise, to end a wait for nodes that will never answer."""
        self.after_push: Callable[[], None] = lambda: None
        self._state, self._admitted = self.asgi_app.state.linkstate_factory.state(), admitted
        self._changed = threading.Condition()
        self._logins: dict[tuple[bytes, str], int] = {}
        self._login_ids = itertools.count(SUPERLINK_NODE_ID + 1)
        self._requests: dict[str, _Request] = {}

    def get_node_ids(self) -> list[int]:
        return list(self._online())

    def get_nodes(self) -> list[NodeInfo]:
        self.before_poll()
        return [NodeInfo(node_id=login, name=name) for login, (_, name) in self._online().items()]

    def push_messages(self, messages: Iterable[Message]) -> list[str]:
        ids = []
        with self._changed:
            online = self._online()
            for message in messages:
                ids.append(self.assign_id(message) if message.metadata.dst_node_id in online else "")
                if ids[-1]:
                    self._requests[ids[-1]] = _Request(make_message(message.metadata, pack()), pack_message(message))
        self.after_push()
        return ids

    def pull_messages(self, message_ids: Iterable[str]) -> list[Message]:
        """Return one reply at most, so that the others stay out of memory."""
        self.before_poll()
        with self._changed:
            wanted = list(message_ids)
            if not any(self._requests[each].reply for each in wanted if each in self._requests):
                self._changed.wait(_WAIT_SECONDS)
            online = self._online()
            over = {key for key, each in self._requests.items() if each.has_lapsed or each.login not in online}
            for key in over.difference(wanted):
                self._forget(key)
            ready = (key for key in wanted if key in over or (key in self._requests and self._requests[key].reply))
            if (first := next(ready, None)) is None:
                return []
            request = self._requests.pop(first)
        return [_outcome(request)]

    def register(self, key: bytes) -> None:
        with self._changed:
            if self._state.get_node_id_by_public_key(key) is None:
                self._state.create_node(NOOP_FLWR_AID, NOOP_ACCOUNT_NAME, key, 0)

    def login_of(self, key: bytes) -> int | None:
        return next((login for login, (own, _) in self._online().items() if own == key), None)

    def keep_alive(self, key: bytes) -> None:
        """A large message can crowd out the heartbeats, and shows as well as they do that its site is there."""
        for node in self._state.get_node_info(
            node_ids=[self._state.get_node_id_by_public_key(key)], statuses=["online"]
        ):
            self._state.acknowledge_node_heartbeat(node.node_id, node.heartbeat_interval)

    def next_request(self, login: int, received: str) -> Parts | None:
        """A request is offered until its site names it as `received`."""
        with self._changed:
            if (last := self._requests.get(received)) and last.login == login:
                last.parts = None
            waiting = (each for each in self._requests.values() if each.login == login and not each.has_lapsed)
            return next((each.parts for each in waiting if each.parts), None)

    def wants_reply(self, login: int, message_id: str) -> bool:
        request = self._requests.get(message_id)
        return request is not None and request.login == login and not request.reply and not request.has_lapsed

    def take_reply(self, login: int, message_id: str, body: IO[bytes]) -> bool:
        with self._changed:
            if is_wanted := self.wants_reply(login, message_id):
                self._requests[message_id].parts, self._requests[message_id].reply = None, body
                self._changed.notify_all()
        return is_wanted

    def _online(self) -> dict[int, tuple[bytes, str]]:
        """Return the key and the site's name for each node that is online."""
        admitted = self._admitted()
        with self._changed:
            nodes = [node for node in self._state.get_node_info(statuses=["online"]) if node.public_key in admitted]
            logins = [(node.public_key, node.last_activated_at) for node in nodes]
            self._logins = {login: self._logins.get(login) or next(self._login_ids) for login in logins}
            return {number: (key, admitted[key]) for (key, _), number in self._logins.items()}

    def _forget(self, message_id: str) -> None:
        if reply := self._requests.pop(message_id).reply:
            reply.close()


def _outcome(request: _Request) -> Message:
    if not request.reply:
        return crash_reply(request.header, "it did not reply in time" if request.has_lapsed else "it has disconnected")
    with request.reply as file:
        body = np.empty(file.tell(), np.uint8).data
        file.seek(0)
        file.readinto(body)  # type: ignore[attr-defined]
    try:
        return unpack_reply(body, request.header)
    except Exception:  # whatever a site's bytes make of the parsers
        return crash_reply(request.header, "its reply is malformed")
