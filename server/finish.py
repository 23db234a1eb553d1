"""The last exchange: every site gets the final model, writes its label list, and reports a few totals."""

from collections.abc import Mapping
from typing import Any

from flwr.app import Message
from torch import Tensor

from common import messages
from common.classifier import Tensors
from server.evaluation import Ask
from server.forms import ReplyForm
from server.roster import Member

_FORM = ReplyForm(numbers=("wrong_share", "corrected", "confirmed", "excluded", "skipped"), counts=("flagged",))


def finish_sites(
    members: Mapping[str, Member], weights: Tensors, transition: Tensor | None, ask: Ask
) -> dict[str, dict[str, Any]]:
    """Return each site's totals, which are None if it did not finish."""
    groups = {
        messages.WEIGHTS: messages.to_record(weights),
        messages.ARRAYS: messages.to_record({} if transition is None else {"transition": transition}),
    }
    requests = [Message(messages.pack(None, **groups), member.node_id, messages.FINISH) for member in members.values()]
    totals = {name: messages.values_in(reply.content) for name, reply in ask(requests, _FORM).items()}
    return {
        name: {
            "rows": member.rows + member.held_out,
            "held_out": member.held_out,
            **{key: totals.get(name, {}).get(key) for key in (*_FORM.counts, *_FORM.numbers)},
        }
        for name, member in sorted(members.items())
    }
