import weakref
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from flwr.app import Message
from hypothesis import given
from hypothesis import strategies as st
from support import metrics, model_bytes, settings, train

from common.protocol.messages import TRAIN, pack, to_tensors, values_in
from common.protocol.statistics import ArrayForm, ReplyForm, weigh_means
from fedlnl.runtimes.local import InProcessGrid
from server.roster import Member
from server.scaling import pooled_moments
from server.strategies import STRATEGIES
from server.strategies.fedavg import Briefing, MethodState, Strategy
from server.strategies.fedlnl import FedLNLStrategy
from server.totals import Aggregator, add_up_replies, site_shares


def strategy(*words, sites=2):
    built = FedLNLStrategy(Briefing(settings("method=fedlnl", *words), ["a", "b"], None, None))
    members = {f"s{number}": Member(f"s{number}", number + 2, 10, "") for number in range(sites)}
    built.attach(MethodState(4, {}, built.initial_arrays()), members)
    return built


def test_weights_and_concentrations_are_averaged_by_rows():
    InProcessGrid(2, None)  # gives messages their run

    def reply(rows, weight, concentration):
        arrays = {"concentration": torch.tensor(concentration)}
        return Message(
            pack({"rows": rows, "loss": weight}, weights={"w": torch.tensor([weight])}, arrays=arrays), 1, TRAIN
        )

    fedlnl = strategy()
    replies = [reply(30, 1.0, [[8.0, 0.0], [4.0, 4.0]]), reply(10, 5.0, [[0.0, 8.0], [0.0, 16.0]])]
    weights, metrics = fedlnl.aggregate_train(1, replies)
    assert to_tensors(weights)["w"].tolist() == [2.0]
    assert metrics["train_loss"] == 2.0
    assert fedlnl.state.arrays["concentration"].tolist() == [[6, 2], [3, 7]]
    torch.testing.assert_close(fedlnl.transition(), torch.tensor([[0.75, 0.25], [0.3, 0.7]]))


FORM = ReplyForm(
    {"weights": {"w": ArrayForm((1,)), "n": ArrayForm((), "int64")}, "arrays": {"tally": ArrayForm((1,))}},
    numbers=("loss",),
    counts=("rows",),
    means=("weights", "values/loss"),
)


def content(rows, w, n, tally):
    weights, arrays = {"w": torch.tensor([w]), "n": torch.tensor(n)}, {"tally": torch.tensor([tally])}
    return pack({"rows": rows, "loss": w}, weights=weights, arrays=arrays)


def figures(total):
    weights, tally = total.arrays["weights"], total.arrays["arrays"]["tally"]
    assert (weights["w"].dtype, weights["n"].dtype) == (torch.float32, torch.int64)
    return weights["w"].item(), weights["n"].item(), tally.item(), total.values["loss"], total.values["rows"]


def test_sites_weight_their_means_and_a_missing_one_is_made_up_for():
    aggregator = Aggregator(FORM, dict.fromkeys("abc", (1, 1)))
    for site, reply in {"c": content(10, 5.0, 21, 2.0), "b": None, "a": content(30, 1.0, 10, 7.0)}.items():
        if reply is not None:
            weigh_means(reply, FORM.means, asked_rows=80)
            assert FORM.weighted(values_in(reply)["rows"] / 80).fault(reply, 30) is None
        aggregator.receive(site, reply)
    assert figures(aggregator.total(asked_rows=80)) == (2, 13, 9, 2, 40)


def test_a_cap_shrinks_a_site_s_sums_with_its_share():
    replies = {"a": content(30, 1.0, 10, 6.0), "b": content(10, 5.0, 20, 2.0)}
    total = add_up_replies({site: SimpleNamespace(content=each) for site, each in replies.items()}, FORM, cap=0.5)
    assert figures(total) == (3, 15, 6 * 2 / 3 + 2 * 2, 3, 40)


def test_a_weighted_reply_keeps_to_its_weighted_limits():
    form = ReplyForm({"weights": {"w": ArrayForm((1,), low=0.3, high=0.7)}}, means=("weights",))
    for value, is_sound in ((0.29, False), (0.3, True), (0.7, True), (0.71, False)):
        reply = pack({"rows": 1}, weights={"w": torch.tensor([value], dtype=torch.float32)})
        weigh_means(reply, form.means, asked_rows=7)
        assert (form.weighted(1 / 7).fault(reply, 1) is None) == is_sound


@given(st.permutations("abc"))
def test_the_total_is_the_same_whoever_replies_first(arrivals):
    aggregator, values = (
        Aggregator(FORM, dict.fromkeys("abc", (1, 1))),
        {"a": 1e8, "b": -1e8, "c": 1.0},
    )  # in float32, 1e8 + 1 is 1e8
    for site in arrivals:
        aggregator.receive(site, content(1, values[site], 0, 0.0))
    assert figures(aggregator.total())[0] == 1


@pytest.mark.parametrize(("method", "keeps_all"), [("fedavg", False), ("fedlnl_plus", False), ("rofl", True)])
def test_replies_are_let_go_as_they_come_unless_the_method_needs_them(tmp_path, monkeypatch, method, keeps_all):
    pull, alive, kept = InProcessGrid.pull_messages, weakref.WeakValueDictionary(), []

    def counting(self, ids):
        kept.append(len(alive))
        replies = pull(self, ids)
        alive.update({id(each): each.content for each in replies if each.metadata.message_type == TRAIN})
        return replies

    monkeypatch.setattr(InProcessGrid, "pull_messages", counting)
    train(tmp_path, f"method={method}", "partition=dirichlet", "partition.sites=8", "federation.rounds=1")
    assert max(kept) >= 7 if keeps_all else max(kept) <= 2


@pytest.mark.parametrize("hook", ["absorb", "aggregate_train", "play_round"])
def test_a_released_hook_still_gets_each_site_s_own_reply(tmp_path, monkeypatch, hook):
    losses = []

    def note(replies):
        losses.append([values_in(reply.content)["loss"] for reply in replies])
        return replies

    def wrapping(send):
        return lambda *arguments: note((replies := send(*arguments)).values()) and replies

    hooks = {
        "absorb": lambda self, number, replies: note(replies.values()),
        "aggregate_train": lambda self, number, replies: Strategy.aggregate_train(self, number, note(replies)),
        "play_round": lambda self, number, grid, send: Strategy.play_round(self, number, grid, wrapping(send)),
    }
    by_totals = train(tmp_path / "totals", "method=fedavg")
    monkeypatch.setitem(STRATEGIES, "fedavg", type("Released", (Strategy,), {hook: hooks[hook]}))
    by_replies = train(tmp_path / "replies", "method=fedavg")
    assert model_bytes(by_replies.folder) == model_bytes(by_totals.folder)
    assert np.mean(losses, 1) == pytest.approx([line["train_loss"] for line in metrics(by_totals.folder)], rel=1e-3)


def test_a_cap_passes_the_excess_on():
    np.testing.assert_allclose(site_shares([900, 70, 20, 10], cap=0.4), [0.4, 0.4, 0.4 / 3, 0.2 / 3])


@given(st.lists(st.integers(1, 10**6), min_size=1, max_size=12), st.floats(0.01, 1))
def test_shares_sum_to_one_and_keep_under_the_cap(rows, cap):
    shares = site_shares(rows, cap)
    assert shares.sum() == pytest.approx(1)
    assert shares.max() <= max(cap, 1 / len(rows)) + 1e-9


def test_sampling_follows_from_the_seed_and_the_round():
    first, again, other = (strategy(f"seed={seed}", sites=50) for seed in (1, 1, 2))
    assert len(set(first.choose_sites(3))) == 10
    assert first.choose_sites(4) != first.choose_sites(3) == again.choose_sites(3) != other.choose_sites(3)


def test_a_cosine_keeps_to_the_first_plan_and_added_rounds_get_their_own():
    cosine, rates = strategy("train.schedule=cosine", "train.lr=1"), []
    for number, rounds in enumerate([4, 4, 6, 6, 6, 6, 9, 9, 9], 1):
        cosine.state.extend_schedule(number, rounds)
        rates.append(cosine.learning_rate(number))
    assert rates == pytest.approx([1, 0.8536, 0.5, 0.1464, 1, 0.5, 1, 0.75, 0.25], abs=1e-4)


def test_pooled_scaling_is_that_of_all_rows_together():
    # Column 0 is [1, 3] and [8]; column 1 is constant; no site has a value in column 2.
    sums = torch.tensor([[[2, 2, 0], [4, 14, 0], [2, 0, 0]], [[1, 1, 0], [8, 7, 0], [0, 0, 0]]])
    scaling = pooled_moments(
        {str(at): dict(zip(("counts", "sums", "squares"), site, strict=True)) for at, site in enumerate(sums)}
    )
    assert scaling["mean"].tolist() == [4, 7, 0]
    assert scaling["std"].tolist() == pytest.approx([np.std([1, 3, 8]), 1, 1])


def test_a_site_that_is_chosen_twice_counts_once(tmp_path, monkeypatch):
    once = train(tmp_path / "once", "method=fedavg")
    monkeypatch.setattr(Strategy, "choose_sites", lambda self, _: ["site-0", *sorted(self.members)])
    assert model_bytes(train(tmp_path / "twice", "method=fedavg").folder) == model_bytes(once.folder)


def test_an_early_reply_that_waits_on_disk_adds_up_the_same(monkeypatch):
    monkeypatch.setattr("server.totals._MOST_BYTES_WAITING", 0)
    form = ReplyForm({"arrays": {"a": ArrayForm((2,)), "b": ArrayForm((), "int64")}})
    aggregator = Aggregator(form, {"first": (1, 1), "second": (1, 1)})
    for site, values in (("second", [1.0, 2.0]), ("first", [10.0, 30.0])):
        aggregator.receive(site, pack(arrays={"a": torch.tensor(values), "b": torch.tensor(len(site))}))
    assert {name: each.tolist() for name, each in aggregator.total().arrays["arrays"].items()} == {
        "a": [11, 32],
        "b": 11,
    }
