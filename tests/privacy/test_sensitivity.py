"""Neighbouring data sets: one has a wild row or group more. No release may differ by more than its noise allows for."""

import itertools
from dataclasses import replace

import numpy as np
import pytest
import torch
from private import IN_EVERY_HELLO, listening, tables
from support import train_sites, trainer

from client.data.site_data import SiteData
from client.privacy import noisy_sums
from client.privacy.noisy_sums import row_weights
from client.trainers.dp_sgd import PoissonSampler, PrivateKnownTransitionTrainer, PrivateTrainer
from common.data.rows import Rows
from common.privacy import statistics
from common.privacy.statistics import STATISTICS

WIDTH, CLASSES = 4, 3


def largest_change(name):
    """Over ordinary and wild rows, and over ordinary and wild questions."""
    rng, changes = np.random.default_rng(0), []
    for size, wildness, rows in itertools.product((0.3, 1, 30, 1e12, np.nan), (0.3, 1, 50), (1, 1, 1, 6)):
        inputs, labels = rng.normal(size=(20 + rows, WIDTH)), rng.integers(CLASSES, size=20 + rows)
        inputs[20:] *= size
        units = np.minimum(np.arange(len(inputs)), 20)
        asked = {
            **{"centre": rng.normal(size=WIDTH), "radius": 1 / wildness, "slope": 3, "usual_scores": np.zeros(CLASSES)},
            **{
                "weights": rng.normal(size=(WIDTH, CLASSES)),
                "bias": np.zeros(CLASSES),
                "log_priors": np.zeros(CLASSES),
            },
            "matrix": wildness * rng.dirichlet(np.ones(CLASSES), CLASSES),
            **{
                "places": np.array([0, 0, 2]),
                "edges": np.array([-9, 0, 9, 9, -9, 1, -1e13, 1e13]),
                "ends": np.array([3, 6, 8]),
            },
        }
        with np.errstate(all="ignore"):
            without, with_it = (
                STATISTICS[name](inputs[:count], labels[:count], row_weights(units[:count]), asked)
                for count in (20, len(inputs))
            )
        changes.append(np.linalg.norm(with_it - without))
    return np.max(changes)


@pytest.mark.parametrize("name", STATISTICS)
def test_a_unit_changes_each_sum_by_one_at_most(name):
    assert 0.99 < largest_change(name) <= 1 + 1e-9


@pytest.mark.parametrize("name", ["row_sum", "gram", "class_sums", "slope_losses"])
def test_that_fails_without_clipping(monkeypatch, name):
    monkeypatch.setattr(statistics, "clipped", np.nan_to_num)
    assert not largest_change(name) <= 2


def test_each_release_of_a_whole_job(tmp_path, monkeypatch):
    """The same questions go to the site as it is, and without one of its rows. One value there is a wild one."""
    changes, exact_sum = {}, noisy_sums.exact_sum

    def with_neighbours(site, terms, request):
        whole = exact_sum(site, terms, request)
        for row in (0, int(np.nanargmax(site.rows.column(0)))):
            neighbour = replace(site, data=site.data.take(np.delete(np.arange(len(site.rows)), row)))
            name = request["values"]["statistic"]
            changes[name] = max(changes.get(name, 0), np.linalg.norm(whole - exact_sum(neighbour, terms, request)))
        return whole

    def with_a_wild_value(site, table):
        table[2][1] = "1e9"
        return table

    monkeypatch.setattr(noisy_sums, "exact_sum", with_neighbours)
    heard, config = listening(monkeypatch), tables(tmp_path, change=with_a_wild_value)
    train_sites(config, tmp_path / "run", "privacy.epsilon=8", "federation.rounds=4", "data.classes=[ill,well,other]")
    assert changes.keys() == STATISTICS.keys()
    assert max(changes.values()) <= 1 + 1e-9
    kinds = {request.metadata.message_type.removeprefix("query.") for request, _ in heard}
    assert kinds == {"hello", "noisy_count", "noisy_sum", "finish"}
    in_the_clear = {name for _, reply in heard for name in reply.content["values"]}
    assert in_the_clear == IN_EVERY_HELLO | {"epsilon"}


def gradient_sums(kind, model, clip, rows, wild=1.0):
    torch.manual_seed(0)
    visit = trainer(
        f"model={model}",
        "method=known_transition",
        f"privacy.clip={clip}",
        transition=torch.tensor([[0.8, 0.2], [0.3, 0.7]]),
    ).visit
    inputs = visit.site.rows.inputs.astype(np.float32) / 255
    with np.errstate(over="ignore"):
        inputs[3:] *= wild
    own = kind(
        replace(visit, site=replace(visit.site, data=SiteData(Rows.of(inputs, visit.site.rows.labels), list("abcde"))))
    )
    weights = torch.from_numpy(row_weights(np.array([0, 1, 2, 3, 3])))[:rows]
    return own, torch.cat([each.flatten() for each in own.clipped_gradients(torch.arange(rows), weights)])


@pytest.mark.parametrize("kind", [PrivateTrainer, PrivateKnownTransitionTrainer])
@pytest.mark.parametrize("model", ["linear", "mlp"])
def test_a_group_changes_a_step_of_dp_sgd_by_the_clip_at_most(kind, model):
    def change(clip, wild):
        return float(
            (gradient_sums(kind, model, clip, 5, wild)[1] - gradient_sums(kind, model, clip, 3, wild)[1]).norm()
        )

    assert 0.005 < change(0.05, 1) <= 0.0501
    assert change(0.05, 1e37) <= 0.0501
    assert change(1e9, 1) > 0.1, "without clipping"


@pytest.mark.parametrize("kind", [PrivateTrainer, PrivateKnownTransitionTrainer])
def test_the_clipped_sum_is_that_of_each_rows_own_gradient(kind):
    own, found = gradient_sums(kind, "mlp", 0.05, 3)
    network, expected = own.classifier.network, 0
    for row in torch.arange(3)[:, None]:
        loss = own.row_losses(network(own.classifier.preprocess(own.source.stored(row))), own.source.labels[row])
        gradient = torch.cat([each.flatten() for each in torch.autograd.grad(loss, network.parameters())])
        expected = expected + gradient * min(1, 0.05 / gradient.norm())
    torch.testing.assert_close(found, expected, atol=1e-7, rtol=1e-3)


def test_batches_are_poisson_samples_of_whole_groups():
    sampler = PoissonSampler(np.array([2, 0, 2, 1, 2]), np.random.default_rng(0))
    drawn = np.array([np.isin(np.arange(5), sampler.draw(0.3)[0]) for _ in range(4_000)])
    assert (drawn[:, 0] == drawn[:, 2]).all()
    assert (drawn[:, 0] == drawn[:, 4]).all()
    np.testing.assert_allclose(drawn.mean(0), 0.3, atol=0.025)
    np.testing.assert_allclose(np.corrcoef(drawn[:, [0, 1, 3]].T), np.eye(3), atol=0.06)
