"""A node's session with a SuperLink, over Flower's Fleet API."""

import ssl
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, Self

import httpx
from cryptography.hazmat.primitives.asymmetric import ec
from flwr.app import Message
from flwr.app.message import remove_content_from_message
from flwr.common.serde import message_to_proto
from flwr.proto import fleet_pb2 as fleet
from flwr.proto.heartbeat_pb2 import SendNodeHeartbeatRequest
from flwr.proto.node_pb2 import Node
from flwr.supercore.inflatable import inflatable_protobuf_utils as transfer
from flwr.supercore.inflatable.inflatable_object import get_all_nested_objects, get_object_tree, no_object_id_recompute
from flwr.supercore.inflatable.inflatable_utils import pull_and_inflate_object_from_tree, push_objects
from flwr.supercore.interceptors.http.runtime_version import RuntimeVersionHttpInterceptor
from flwr.supercore.primitives.asymmetric import public_key_to_bytes
from flwr.supernode.fleet_http_client import FleetHttpClient
from flwr.supernode.node_auth_http_interceptor import NodeAuthHttpInterceptor

from fedlnl.transport.grid import set_id

_TRANSFER_TRIES = 3
FLEET_PATHS = frozenset(
    f"/v1/fleet/{name}"
    for name in (
        *("activate-node", "deactivate-node", "send-node-heartbeat", "pull-messages", "push-messages"),
        *("pull-object", "push-object", "confirm-message-received"),
    )
)
"""All that our nodes ask of a SuperLink. They never fetch an app bundle."""


class FleetSession:
    """One login of a node at a SuperLink, from activation to deactivation.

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

    def activate(self, heartbeat_seconds: float) -> None:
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
        set_id(message, tree.object_id)
        return message

    def send(self, reply: Message) -> bool:
        """Return whether the server still wanted the reply."""
        assert self._node
        with no_object_id_recompute():
            set_id(reply, reply.object_id)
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
