import numpy as np
import pytest
import torch
from flwr.app import Message
from hypothesis import given
from hypothesis import strategies as st
from support import settings

from common.devices import using_threads
from common.protocol.messages import TRAIN, pack, to_tensors
from fedlnl.runtimes.local import InProcessGrid
from server.moments import PooledMoments
from server.roster import Member
from server.strategies.fedavg import Briefing, MethodState
from server.strategies.fedlnl import FedLNLStrategy
from server.totals import site_shares, weighted_average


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


def test_a_counter_stays_an_integer():
    average = weighted_average([{"n": torch.tensor(10)}, {"n": torch.tensor(21)}], np.array([0.75, 0.25]))["n"]
    assert (average.dtype, int(average)) == (torch.int64, 13)


def test_the_average_is_the_same_with_any_threads():
    updates = [{"w": torch.randn(100_003, generator=torch.Generator().manual_seed(seed))} for seed in range(3)]
    results = []
    for threads in (1, 3):
        with using_threads(threads):
            results.append(weighted_average(updates, site_shares([7, 11, 13]))["w"])
    assert torch.equal(*results)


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


def test_the_cosine_schedule_keeps_to_the_first_plan():
    cosine = strategy("train.schedule=cosine", "train.lr=1", "federation.rounds=99")
    assert [cosine.learning_rate(n) for n in (1, 3, 4, 50)] == pytest.approx([1, 0.5, 0.1464, 0.1464], abs=1e-4)


def test_pooled_scaling_is_that_of_all_rows_together():
    # Column 0 is [1, 3] and [8]; column 1 is constant; no site has a value in column 2.
    moments = PooledMoments()
    for site, sums in (("a", [[2, 2, 0], [4, 14, 0], [2, 0, 0]]), ("b", [[1, 1, 0], [8, 7, 0], [0, 0, 0]])):
        moments.add(site, dict(zip(("counts", "sums", "squares"), torch.tensor(sums), strict=True)))
    assert moments.scaling()["mean"].tolist() == [4, 7, 0]
    assert moments.scaling()["std"].tolist() == pytest.approx([np.std([1, 3, 8]), 1, 1])
