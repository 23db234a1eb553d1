"""`federation.server_optimizer`."""

from types import SimpleNamespace

import pytest
import torch
from support import model_bytes, settings, train

from common.protocol.messages import pack
from server.optimizer import Progress
from server.roster import Member
from server.strategies.fedavg import Briefing, MethodState, Strategy


def fedavg(optimizer, rows):
    """Return the strategy, and what plays a round in which every site lowers every weight by a quarter."""
    strategy = Strategy(
        Briefing(settings("method=fedavg", f"federation.server_optimizer={optimizer}"), "ab", None, None)
    )
    members = {f"s{number}": Member(f"s{number}", number + 2, size, "") for number, size in enumerate(rows)}
    strategy.attach(MethodState(40, {"matrix": torch.ones(1, 1), "variance": torch.ones(1)}, {}), members)

    def play(server_round):
        weights = {name: each - 0.25 for name, each in strategy.state.weights.items()}
        contents = {name: pack({"rows": each.rows, "loss": 1.0}, weights=weights) for name, each in members.items()}
        strategy.take_in(server_round, {name: SimpleNamespace(content=each) for name, each in contents.items()})
        return [each.item() for each in strategy.model_weights().values()]

    return strategy, play


@pytest.mark.parametrize(("rows", "stride"), [([5, 5, 5, 5], 2), ([3, 1], 1.6**0.5), ([7], 1), ([2] * 16, 3)])
def test_a_young_model_goes_as_far_as_its_sites_are_many(rows, stride):
    strategy, play = fedavg("stride", rows)
    assert play(1) == pytest.approx([1 - 0.25 * stride, 0.75])
    strategy.training_progress = Progress(passes=3)
    assert play(2) == pytest.approx([0.75 - 0.25 * stride, 0.5])


def test_averaging_trails_the_weights_that_the_sites_go_on_from():
    strategy, play = fedavg("averaging", [3, 1])
    assert play(1) == [0.75, 0.75]
    assert play(2) == pytest.approx([0.75 - 0.25 / 1.08] * 2)
    assert strategy.state.weights["matrix"].item() == 0.5


def test_sites_that_train_side_by_side_count_as_one():
    strategy, play = fedavg("plain", [96, 32])
    play(1)
    # Three epochs in batches of 32, at sites that weigh 3 to 1.
    assert strategy.training_progress == pytest.approx((3 * (0.75 * 3 + 0.25 * 1), 3 * (0.75 * 96 + 0.25 * 32) / 128))


@pytest.mark.parametrize(("method", "own"), [("fedlnl", "plain"), ("fedlnl_plus", "stride_and_averaging")])
def test_any_method_takes_any_optimiser_and_has_one_of_its_own(tmp_path, method, own):
    names = "auto", "plain", "stride_and_averaging"
    runs = (train(tmp_path / name, f"method={method}", f"federation.server_optimizer={name}") for name in names)
    models = {name: model_bytes(run.folder) for name, run in zip(names, runs, strict=True)}
    assert models["auto"] == models[own]
    assert len(set(models.values())) == 2
