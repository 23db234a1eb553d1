"""Every use of Flower's internal API. The exact version pin and the tests of the runtimes guard it."""

import gc
import itertools
import os
import ssl
import threading
import time
import uuid
from base64 import b64decode
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import httpx
from cryptography.hazmat.primitives.asymmetric import ec
from flwr.app import Context, Error, Message, RecordDict
from flwr.app.message import make_message, remove_content_from_message
from flwr.common.constant import HEARTBEAT_MIN_INTERVAL, NOOP_ACCOUNT_NAME, NOOP_FLWR_AID, SUPERLINK_NODE_ID, ErrorCode
from flwr.common.serde import message_to_proto
from flwr.proto import fleet_pb2 as fleet
from flwr.proto.heartbeat_pb2 import SendNodeHeartbeatRequest
from flwr.proto.message_pb2 import ObjectTree
from flwr.proto.node_pb2 import Node, NodeInfo
from flwr.serverapp import Grid
from flwr.supercore.constant import FLEET_HTTP_PUBLIC_KEY_HEADER, NOOP_FEDERATION_ID, TaskType
from flwr.supercore.inflatable import inflatable_protobuf_utils as transfer
from flwr.supercore.inflatable.inflatable_object import (
    get_all_nested_objects,
    get_object_tree,
    iterate_object_tree,
    no_object_id_recompute,
)
from flwr.supercore.inflatable.inflatable_utils import (
    inflate_object_from_contents,
    pull_and_inflate_object_from_tree,
    push_objects,
)
from flwr.supercore.interceptors.http.runtime_version import RuntimeVersionHttpInterceptor
from flwr.supercore.primitives.asymmetric import public_key_to_bytes
from flwr.supercore.run import Run
from flwr.supercore.task_identity import TaskIdentity
from flwr.supernode.fleet_http_client import FleetHttpClient
from flwr.supernode.node_auth_http_interceptor import NodeAuthHttpInterceptor

_LOCAL_RUN_ID = 1
_TRANSFER_TRIES = 3
_OBJECTS_IN_A_SMALL_REPLY = 7  # five, and up to two pieces of its joined arrays

FLEET_PATHS = frozenset(
    f"/v1/fleet/{name}"
    for name in (
        *("activate-node", "deactivate-node", "send-node-heartbeat", "pull-messages", "push-messages"),
        *("pull-object", "push-object", "confirm-message-received"),
    )
)
"""All that our nodes ask of a SuperLink. They never fetch an app bundle."""


class OwnGrid(Grid):
    """Base of our grids: the parts of Flower's interface that follow from the others."""

    def __init__(self, run_id: int = _LOCAL_RUN_ID) -> None:
        self._run = Run.create_empty(run_id)
        TaskIdentity.task_id, TaskIdentity.run_id, TaskIdentity.node_id = 1, run_id, SUPERLINK_NODE_ID

    def set_run(self, run: Run) -> None:
        self._run = run

    @property
    def run(self) -> Run:
        return self._run

    def create_message(
        self, content: RecordDict, message_type: str, dst_node_id: int, group_id: str, ttl: float | None = None
    ) -> Message:
        return Message(content, dst_node_id, message_type, ttl=ttl, group_id=group_id)

    def send_and_receive(self, messages: Iterable[Message], *, timeout: float | None = None) -> list[Message]:
        waiting, replies, started = set(self.push_messages(messages)), list[Message](), time.monotonic()
        while waiting and (timeout is None or time.monotonic() - started < timeout):
            for reply in self.pull_messages(waiting):
                waiting.discard(reply.metadata.reply_to_message_id)
                replies.append(reply)
            time.sleep(0.01)
        return replies

    @staticmethod
    def assign_id(message: Message) -> str:
        _set_id(message, uuid.uuid4().hex)
        return message.metadata.message_id


def new_context(node_id: int = SUPERLINK_NODE_ID, run_id: int = _LOCAL_RUN_ID) -> Context:
    return Context(run_id, node_id, node_config={}, state=RecordDict(), run_config={})


def crash_reply(message: Message, reason: str) -> Message:
    return Message(Error(ErrorCode.CLIENT_APP_CRASHED, reason), reply_to=message)


def crash_reply_in_place_of(reply: Message, reason: str) -> Message:
    return make_message(reply.metadata, error=Error(ErrorCode.CLIENT_APP_CRASHED, reason))


def with_content(message: Message, content: RecordDict) -> Message:
    return make_message(message.metadata, content)


def _set_id(message: Message, message_id: str) -> None:
    message.metadata.__dict__["_message_id"] = message_id


def key_bytes(key: ec.EllipticCurvePublicKey) -> bytes:
    """Return a public key in the form by which a SuperLink knows a node."""
    return public_key_to_bytes(key)


def claimed_key(headers: Mapping[str, str]) -> bytes | None:
    """Return the key that a request says it is signed with. The SuperLink checks the signature."""
    try:
        return b64decode(headers[FLEET_HTTP_PUBLIC_KEY_HEADER], validate=True)
    except (KeyError, ValueError):
        return None


class FleetSession:
    """One stay of a node at a SuperLink, from activation to deactivation.

    A stock SuperNode starts a new Python for each message, polls every 3 s, and runs the code that the server sends.
    This only moves messages, so its user stays warm and calls nothing but the installed app.
    """

    def __init__(self, url: str, key: ec.EllipticCurvePrivateKey, trust: ssl.SSLContext | bool = True) -> None:
        interceptors: Any = [
            RuntimeVersionHttpInterceptor(component_name="SuperNode"),
            NodeAuthHttpInterceptor(key, key.public_key()),
        ]
        self._client = FleetHttpClient(url, interceptors=interceptors, verify=trust)
        self._key = public_key_to_bytes(key.public_key())
        self._node: Node | None = None
        self._ended = threading.Event()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._ended.set()
        if self._node:
            with suppress(httpx.HTTPError):
                self._client.DeactivateNode(fleet.DeactivateNodeRequest(node_id=self._node.node_id))
        self._client.close()

    def register(self) -> None:
        """Only a SuperLink without node authentication lets a node do this."""
        self._client.RegisterNode(fleet.RegisterNodeFleetRequest(public_key=self._key))

    def activate(self, heartbeat_seconds: float = HEARTBEAT_MIN_INTERVAL) -> None:
        """The SuperLink takes the node for gone after twice `heartbeat_seconds` of silence."""
        request = fleet.ActivateNodeRequest(public_key=self._key, heartbeat_interval=heartbeat_seconds)
        self._node = Node(node_id=self._client.ActivateNode(request).node_id)
        threading.Thread(target=self._beat, args=(heartbeat_seconds,), daemon=True).start()

    def _beat(self, seconds: float) -> None:
        while not self._ended.wait(seconds / 3):
            with suppress(httpx.HTTPError, RuntimeError, ValueError):  # the next poll meets the same fault
                self._client.SendNodeHeartbeat(SendNodeHeartbeatRequest(node=self._node, heartbeat_interval=seconds))

    def receive(self) -> Message | None:
        assert self._node
        response = self._client.PullMessages(fleet.PullMessagesRequest(node=self._node))
        if not response.messages_list:
            return None
        run_id, tree = response.messages_list[0].metadata.run_id, response.message_object_trees[0]
        message = pull_and_inflate_object_from_tree(
            tree,
            transfer.make_pull_object_fn_protobuf(partial(_retried, self._client.PullObject), self._node, run_id),
            transfer.make_confirm_message_received_fn_protobuf(self._client.ConfirmMessageReceived, self._node, run_id),
            return_type=Message,
        )
        _set_id(message, tree.object_id)
        return message

    def send(self, reply: Message) -> bool:
        """Return whether the server still wanted the reply."""
        assert self._node
        with no_object_id_recompute():
            _set_id(reply, reply.object_id)
            request = fleet.PushMessagesRequest(
                node=self._node,
                messages_list=[message_to_proto(remove_content_from_message(reply))],
                message_object_trees=[get_object_tree(reply)],
            )
            response, run_id = self._client.PushMessages(request), reply.metadata.run_id
            push = partial(_retried, self._client.PushObject)
            push_objects(
                get_all_nested_objects(reply),
                transfer.make_push_object_fn_protobuf(push, self._node, run_id, response.session_id),
                object_ids_to_push=set(response.objects_to_push),
            )
        return bool(response.objects_to_push)


def _retried(call: Callable[[Any], Any], request: Any) -> Any:
    """A piece of a large model is worth another try, as the whole would have to be sent again."""
    for _ in range(_TRANSFER_TRIES - 1):
        with suppress(httpx.TransportError):
            return call(request)
        time.sleep(1)
    return call(request)


@dataclass
class _Request:
    header: Message
    stay: int
    reply_tree: ObjectTree | None = None


class HostedSuperLink(OwnGrid):
    """Flower's SuperLink in this process, with node authentication on, and a grid that works on its state directly.

    So the ServerApp needs neither the Control API nor a SuperExec, and both can stay out of reach. Each stay of a node
    gets an id of its own: a node that returns has lost its request, and has to say hello again.
    """

    def __init__(self, admitted: Callable[[], Mapping[bytes, str]]) -> None:
        """`admitted` returns the sites' names by their keys."""
        from flwr.superlink.main import create_app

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
        self._admitted, self._lock = admitted, threading.Lock()
        self._stays: dict[tuple[int, str], int] = {}
        self._stay_ids = itertools.count(SUPERLINK_NODE_ID + 1)
        self._requests: dict[str, _Request] = {}

    def register(self, key: bytes) -> None:
        with self._lock:
            if self._state.get_node_id_by_public_key(key) is None:
                self._state.create_node(NOOP_FLWR_AID, NOOP_ACCOUNT_NAME, key, 0)

    def _online(self) -> dict[int, tuple[int, str]]:
        """Return Flower's node id and the site's name for each present stay."""
        admitted = self._admitted()
        nodes = [node for node in self._state.get_node_info(statuses=["online"]) if node.public_key in admitted]
        names = {(node.node_id, node.last_activated_at): admitted[node.public_key] for node in nodes}
        self._stays = {stay: self._stays.get(stay) or next(self._stay_ids) for stay in names}
        return {number: (stay[0], names[stay]) for stay, number in self._stays.items()}

    def get_node_ids(self) -> list[int]:
        return list(self._online())

    def get_nodes(self) -> list[NodeInfo]:
        return [NodeInfo(node_id=stay, name=name) for stay, (_, name) in self._online().items()]

    @no_object_id_recompute()  # across all messages, so that the weights they share are hashed once
    def push_messages(self, messages: Iterable[Message]) -> list[str]:
        online, store, ids = self._online(), self._state.object_store, []
        for message in messages:
            stay = message.metadata.dst_node_id
            if stay not in online:
                ids.append("")
                continue
            message.metadata.dst_node_id = online[stay][0]
            _set_id(message, message.object_id)
            objects = get_all_nested_objects(message)
            for object_id in store.preregister(self.run.run_id, get_object_tree(message)):
                entry = store.store[object_id]  # `put` would hash our own bytes again
                entry.content, entry.is_available = objects[object_id].deflate(), True
            header = remove_content_from_message(message)
            self._requests[header.metadata.message_id] = _Request(header, stay)
            ids.append(self._state.store_message_ins(header) or "")
        return ids

    def pull_messages(self, message_ids: Iterable[str]) -> list[Message]:
        online, wanted, replies = self._online(), set(message_ids), []
        for message_id, request in list(self._requests.items()):
            if message_id not in wanted and request.stay in online and not self._lapsed(request):
                continue  # putting its reply together at every poll would be wasted
            reply = self._outcome(request, online)
            # A reply that another exchange will ask for stays. One that nobody will ask for goes with its stay.
            if reply and (
                message_id in wanted or (reply.has_error() and request.stay not in online) or self._lapsed(request)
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
        return None if request.stay in online else crash_reply(header, "it has disconnected")

    def _forget(self, message_id: str) -> None:
        request, store = self._requests.pop(message_id), self._state.object_store
        self._state.delete_messages({message_id})
        store.delete(message_id)
        if request.reply_tree:
            store.delete(request.reply_tree.object_id)
            # The web framework leaves the bodies of requests in cycles. Only large ones are worth the search.
            if sum(1 for _ in iterate_object_tree(request.reply_tree)) > _OBJECTS_IN_A_SMALL_REPLY:
                gc.collect()
