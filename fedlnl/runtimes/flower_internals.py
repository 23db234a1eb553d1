"""Every use of Flower's internal API. The exact version pin and the tests of the runtimes guard it."""

import time
import uuid
from collections.abc import Callable, Iterable
from functools import partial

from flwr.app import Context, Error, Message, RecordDict
from flwr.common.constant import SUPERLINK_NODE_ID, ErrorCode
from flwr.serverapp import Grid
from flwr.supercore.inflatable.inflatable_object import get_all_nested_objects, get_object_tree, no_object_id_recompute
from flwr.supercore.inflatable.inflatable_utils import pull_and_inflate_object_from_tree, push_objects
from flwr.supercore.run import Run, RunNotRunningException
from flwr.supercore.task_identity import TaskIdentity
from flwr.supernode.fleet_http_connection import http_request_response

_LOCAL_RUN_ID = 1
_SHORTEST_POLL, _LONGEST_POLL = 0.02, 0.5


class OwnGrid(Grid):
    """Base of a grid without a SuperLink: it does for messages what a SuperLink would."""

    def __init__(self) -> None:
        self._run = Run.create_empty(_LOCAL_RUN_ID)
        TaskIdentity.task_id, TaskIdentity.run_id, TaskIdentity.node_id = 1, _LOCAL_RUN_ID, SUPERLINK_NODE_ID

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
        return replies

    @staticmethod
    def assign_id(message: Message) -> str:
        _set_id(message, uuid.uuid4().hex)
        return message.metadata.message_id


def new_context(node_id: int = SUPERLINK_NODE_ID, run_id: int = _LOCAL_RUN_ID) -> Context:
    return Context(run_id, node_id, node_config={}, state=RecordDict(), run_config={})


def crash_reply(message: Message, reason: str) -> Message:
    return Message(Error(ErrorCode.CLIENT_APP_CRASHED, reason), reply_to=message)


def _set_id(message: Message, message_id: str) -> None:
    message.metadata.__dict__["_message_id"] = message_id


def run_node(address: str, client_app: Callable[[Message, Context], Message]) -> None:
    """Serve a SuperLink's Fleet API as a node, until the connection fails.

    A stock SuperNode starts a new Python for each message, polls every 3 s, and runs the code that the server sends.
    This one stays warm and only ever calls the installed app.
    """
    with http_request_response(address, insecure=True) as connection:
        node_id, receive, send, _, _, pull_object, push_object, confirm = connection
        pause = _SHORTEST_POLL
        while True:
            if (received := receive()) is None:
                time.sleep(pause)
                pause = min(1.3 * pause, _LONGEST_POLL)
                continue
            pause = _SHORTEST_POLL
            header, tree = received
            run_id, started = header.metadata.run_id, time.monotonic()
            try:
                message = pull_and_inflate_object_from_tree(
                    tree, partial(pull_object, run_id), partial(confirm, run_id), return_type=Message
                )
                _set_id(message, tree.object_id)
                reply = client_app(message, new_context(node_id, run_id))
                _set_id(reply, reply.object_id)
                with no_object_id_recompute():
                    wanted, session = send(reply, get_object_tree(reply), time.monotonic() - started)
                    objects = get_all_nested_objects(reply)
                    push_objects(objects, partial(push_object, run_id, session), object_ids_to_push=wanted)
            except RunNotRunningException:
                continue
