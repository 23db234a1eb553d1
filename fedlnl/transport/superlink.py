"""Flower's SuperLink, hosted in the server's own process."""

import gc
import itertools
import os
import threading
import time
from base64 import b64decode
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from unittest.mock import patch

from cryptography.hazmat.primitives.asymmetric import ec
from flwr.app import Message
from flwr.app.message import remove_content_from_message
from flwr.common.constant import NOOP_ACCOUNT_NAME, NOOP_FLWR_AID, SUPERLINK_NODE_ID
from flwr.proto.message_pb2 import ObjectTree
from flwr.proto.node_pb2 import NodeInfo
from flwr.supercore.constant import FLEET_HTTP_PUBLIC_KEY_HEADER, NOOP_FEDERATION_ID, TaskType
from flwr.supercore.corestate import in_memory_corestate
from flwr.supercore.inflatable.inflatable_object import (
    get_all_nested_objects,
    get_object_tree,
    iterate_object_tree,
    no_object_id_recompute,
)
from flwr.supercore.inflatable.inflatable_utils import inflate_object_from_contents
from flwr.supercore.primitives.asymmetric import public_key_to_bytes

from fedlnl.transport.grid import OwnGrid, crash_reply, set_id

_UPLOAD_SECONDS = 30 * 86_400
_OBJECTS_IN_A_SMALL_REPLY = 7  # five, and up to two pieces of its joined arrays


def key_bytes(key: ec.EllipticCurvePublicKey) -> bytes:
    """Return a public key in the form by which a SuperLink knows a node."""
    return public_key_to_bytes(key)


def claimed_key(headers: Mapping[str, str]) -> bytes | None:
    """Return the key that a request says it is signed with. The SuperLink checks the signature."""
    try:
        return b64decode(headers[FLEET_HTTP_PUBLIC_KEY_HEADER], validate=True)
    except (KeyError, ValueError):
        return None


@dataclass
class _Request:
    header: Message
    login: int
    reply_tree: ObjectTree | None = None


class HostedSuperLink(OwnGrid):
    """Flower's SuperLink in this process, with node authentication on, and a grid that works on its state directly.

    So the ServerApp needs neither the Control API nor a SuperExec, and both can stay out of reach. A node gets a new id
    each time that it connects: one that returns has lost its request, and has to say hello again.
    """

    def __init__(self, admitted: Callable[[], Mapping[bytes, str]]) -> None:
        """`admitted` returns the sites' names by their keys."""
        from flwr.superlink.main import create_app

        with patch.dict(os.environ):
            os.environ.pop("FLWR_DATABASE", None)  # our own checkpoint is all that must outlive the process
            self.asgi_app = create_app()
        self.asgi_app.state.enable_supernode_auth = True
        self._state = self.asgi_app.state.linkstate_factory.state()
        run_id = self._state.create_run(
            None, None, None, {}, NOOP_FEDERATION_ID, None, NOOP_FLWR_AID, TaskType.SERVER_APP
        )
        super().__init__(run_id)
        self._task_id = self._state.get_run_info(run_ids=[run_id])[0].primary_task_id
        self._state.claim_task(self._task_id)
        self._state.activate_task(self._task_id)
        # A task lapses without heartbeats, and this one ends with the process anyway.
        self._state.task_token_store.clear()
        # Flower drops an upload after 180 s without a finished piece. Ours lasts as long as its request does.
        in_memory_corestate.OBJECT_PUSH_SESSION_TTL_SECONDS = _UPLOAD_SECONDS
        self._admitted, self._lock = admitted, threading.Lock()
        self._logins: dict[tuple[int, str], int] = {}
        self._login_ids = itertools.count(SUPERLINK_NODE_ID + 1)
        self._requests: dict[str, _Request] = {}

    def register(self, key: bytes) -> None:
        with self._lock:
            if self._state.get_node_id_by_public_key(key) is None:
                self._state.create_node(NOOP_FLWR_AID, NOOP_ACCOUNT_NAME, key, 0)

    def _online(self) -> dict[int, tuple[int, str]]:
        """Return Flower's node id and the site's name for each node that is online."""
        admitted = self._admitted()
        nodes = [node for node in self._state.get_node_info(statuses=["online"]) if node.public_key in admitted]
        names = {(node.node_id, node.last_activated_at): admitted[node.public_key] for node in nodes}
        self._logins = {login: self._logins.get(login) or next(self._login_ids) for login in names}
        return {number: (login[0], names[login]) for login, number in self._logins.items()}

    def get_node_ids(self) -> list[int]:
        return list(self._online())

    def get_nodes(self) -> list[NodeInfo]:
        return [NodeInfo(node_id=login, name=name) for login, (_, name) in self._online().items()]

    @no_object_id_recompute()  # across all messages, so that the weights they share are hashed once
    def push_messages(self, messages: Iterable[Message]) -> list[str]:
        online, store, ids = self._online(), self._state.object_store, []
        for message in messages:
            login = message.metadata.dst_node_id
            if login not in online:
                ids.append("")
                continue
            message.metadata.dst_node_id = online[login][0]
            set_id(message, message.object_id)
            objects = get_all_nested_objects(message)
            for object_id in store.preregister(self.run.run_id, get_object_tree(message)):
                entry = store.store[object_id]  # `put` would hash our own bytes again
                entry.content, entry.is_available = objects[object_id].deflate(), True
            header = remove_content_from_message(message)
            self._requests[header.metadata.message_id] = _Request(header, login)
            ids.append(self._state.store_message_ins(header) or "")
        return ids

    def pull_messages(self, message_ids: Iterable[str]) -> list[Message]:
        online, wanted, replies = self._online(), set(message_ids), []
        for message_id, request in list(self._requests.items()):
            if message_id not in wanted and request.login in online and not self._lapsed(request):
                continue  # putting its reply together at every poll would be wasted
            reply = self._outcome(request, online)
            # A reply that nobody has asked for is kept, until its node disconnects or its request expires.
            if reply and (
                message_id in wanted or (reply.has_error() and request.login not in online) or self._lapsed(request)
            ):
                self._forget(message_id)
                replies += [reply] if message_id in wanted else []
        return replies

    def _lapsed(self, request: _Request) -> bool:
        # A little early, before Flower drops the request without its objects.
        return time.time() > request.header.metadata.created_at + request.header.metadata.ttl - 0.5

    def _outcome(self, request: _Request, online: Mapping[int, object]) -> Message | None:
        store, header = self._state.object_store, request.header
        if self._lapsed(request):
            return crash_reply(header, "it did not reply in time")
        try:
            if request.reply_tree is None:
                reply_id = self._state.message_ins_id_to_message_res_id.get(header.metadata.message_id)
                request.reply_tree = store.get_object_tree(reply_id) if reply_id in store else None
            if tree := request.reply_tree:
                contents = {node.object_id: store.get(node.object_id) for node in iterate_object_tree(tree)}
                if all(contents.values()):
                    reply = inflate_object_from_contents(tree.object_id, contents)
                    assert isinstance(reply, Message)
                    # The objects are the site's own bytes, and could claim to answer another site's request.
                    if reply.metadata.reply_to_message_id != header.metadata.message_id:
                        raise ValueError("the reply answers another request")
                    return reply
        except Exception:  # whatever a site's bytes make of Flower's parsers
            return crash_reply(header, "its reply is malformed")
        return None if request.login in online else crash_reply(header, "it has disconnected")

    def _forget(self, message_id: str) -> None:
        request, store = self._requests.pop(message_id), self._state.object_store
        self._state.delete_messages({message_id})
        store.delete(message_id)
        if request.reply_tree:
            store.delete(request.reply_tree.object_id)
            # The web framework leaves the bodies of requests in cycles. Only large ones are worth the search.
            if sum(1 for _ in iterate_object_tree(request.reply_tree)) > _OBJECTS_IN_A_SMALL_REPLY:
                gc.collect()
