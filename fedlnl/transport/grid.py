"""The base of our Flower grids, and the messages that they have to build."""

import time
import uuid
from collections.abc import Iterable

from flwr.app import Context, Error, Message, RecordDict
from flwr.common.constant import SUPERLINK_NODE_ID, ErrorCode
from flwr.serverapp import Grid
from flwr.supercore.run import Run
from flwr.supercore.task_identity import TaskIdentity

_LOCAL_RUN_ID = 1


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
        set_id(message, uuid.uuid4().hex)
        return message.metadata.message_id


def new_context(node_id: int = SUPERLINK_NODE_ID, run_id: int = _LOCAL_RUN_ID) -> Context:
    return Context(run_id, node_id, node_config={}, state=RecordDict(), run_config={})


def crash_reply(message: Message, reason: str) -> Message:
    return Message(Error(ErrorCode.CLIENT_APP_CRASHED, reason), reply_to=message)


def set_id(message: Message, message_id: str) -> None:
    message.metadata.__dict__["_message_id"] = message_id
