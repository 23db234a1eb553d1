import csv

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import average_precision_score, roc_auc_score
from support import as_file, blobs, settings, train

from common.errors import InputError
from common.settings import NoiseSettings, PartitionSettings
from fedlnl.datasets.look_alikes import _CIFAR100, look_alikes
from fedlnl.datasets.noise import corrupt, noise_matrix, realised_matrix
from fedlnl.datasets.partitions import partition
from fedlnl.datasets.scenario import build_scenario
from fedlnl.datasets.scoring import ranking_quality

LABELS = np.arange(600) % 6


def matrix(name, classes, rate=0.3):
    return noise_matrix(NoiseSettings(name=name, rate=rate), classes, "arrays")


def split(name, sites, seed=0, **keys):
    return partition(LABELS, PartitionSettings(name=name, sites=sites, **keys), np.random.default_rng(seed))


def test_pair_and_symmetric_matrices_by_hand():
    np.testing.assert_allclose(matrix("pair", "abc"), [[0.7, 0.3, 0], [0, 0.7, 0.3], [0.3, 0, 0.7]])
    np.testing.assert_allclose(matrix("symmetric", "abc")[1], [0.15, 0.7, 0.15])


def test_asymmetric_noise_on_cifar10():
    classes = ["airplane", "automobile", "bird", "cat", "deer", "dog", "frog", "horse", "ship", "truck"]
    wrong = np.argwhere(np.isclose(matrix("asymmetric", classes), 0.3))
    assert wrong.tolist() == [[2, 0], [3, 5], [4, 7], [5, 3], [9, 1]]


def test_asymmetric_noise_on_cifar100_cycles_within_a_superclass():
    moves = look_alikes(sorted(_CIFAR100), "cifar100")
    assert [moves[number] for number in (4, 30, 55, 72, 95)] == [30, 55, 72, 95, 4]
    assert sorted(moves.values()) == list(range(100))


def test_labels_are_drawn_from_the_true_class_s_row():
    true, transition = np.arange(20_000) % 2, np.array([[0.6, 0.4], [0.0, 1.0]])
    realised = realised_matrix(true, corrupt(true, transition, np.random.default_rng(0)), 2)
    np.testing.assert_allclose(realised, transition, atol=0.015)


@given(st.sampled_from(["iid", "classes", "dirichlet"]), st.integers(3, 25), st.integers(0, 99))
def test_every_row_goes_to_exactly_one_site(name, sites, seed):
    parts = split(name, sites, seed, classes=2, alpha=0.5)
    assert len(parts) == sites
    assert min(map(len, parts)) > 0
    assert sorted(np.concatenate(parts)) == list(range(600))


@given(st.integers(1, 6), st.integers(6, 30), st.integers(0, 99))
def test_each_site_holds_its_number_of_classes_and_all_are_used_alike(classes, sites, seed):
    held = [np.unique(LABELS[part]) for part in split("classes", sites, seed, classes=classes)]
    assert set(map(len, held)) == {classes}
    assert np.ptp(np.bincount(np.concatenate(held))) <= 1


def test_a_smaller_alpha_skews_more():
    def largest_share(alpha):
        return np.mean([np.bincount(LABELS[part]).max() / len(part) for part in split("dirichlet", 6, alpha=alpha)])

    assert largest_share(0.1) > 0.5
    assert largest_share(100) < 0.3


def test_a_seed_gives_every_method_the_same_sites_and_labels():
    first, second, other = (build_scenario(settings(word)).truth for word in ("method=fedavg", "model=cnn", "seed=1"))
    assert first.given.tolist() == second.given.tolist() != other.given.tolist()
    assert first.site_rows["site-3"].tolist() == second.site_rows["site-3"].tolist()
    assert sum(map(len, first.site_rows.values())) == len(first.labels) - 100


def test_real_noisy_labels_reach_the_sites_and_the_true_ones_only_score(tmp_path):
    arrays = blobs()
    arrays["human"] = np.where(np.arange(240) % 5 == 0, (arrays["y_train"] + 1) % 3, arrays["y_train"])
    words = "data.given=human", "data.validation_rows=0", "federation.rounds=6"
    run = train(tmp_path / "run", *as_file(tmp_path, arrays), *words)
    assert run.summary["noise_rate"] == 0.2
    assert run.summary["label_auroc"] > 0.95
    with (run.folder / "sites" / "site-0" / "label_issues.csv").open() as file:
        lines = list(csv.DictReader(file))
    assert [int(line["given_label"]) for line in lines] == [arrays["human"][int(line["id"])] for line in lines]
    assert int(lines[0]["id"]) % 5 == 0
    assert (lines[0]["is_label_issue"], lines[-1]["is_label_issue"]) == ("True", "False")

    arrays["y_train"] = np.roll(arrays["y_train"], 1)
    blind = train(tmp_path / "blind", *as_file(tmp_path, arrays), *words)
    assert (blind.folder / "transition.csv").read_text() == (run.folder / "transition.csv").read_text()


def test_noise_from_a_matrix_file(tmp_path):
    (tmp_path / "t.csv").write_text("0,1,0\n0,1,0\n0,0,1\n")
    words = *as_file(tmp_path, blobs()), "noise=matrix", f"noise.path={tmp_path / 't.csv'}"
    truth = build_scenario(settings(*words)).truth
    assert truth.given.tolist() == np.maximum(truth.labels, 1).tolist()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("partition.sites=241", "more than the 240 training rows"),
        ("data.validation_rows=238", "Lower it"),
        ("partition=classes partition.classes=4", "only 3 classes"),
        ("partition=classes partition.classes=1 partition.sites=2", "cannot cover"),
        ("partition=classes partition.classes=3 partition.sites=200", "too few rows"),
        ("partition=dirichlet partition.alpha=0.001 partition.sites=50", "Raise partition.alpha"),
        ("noise=asymmetric", "use noise=matrix"),
        ("noise=matrix", "Add noise.path"),
        ("noise=pair data.given=y_train", "Leave out noise=pair"),
        ("data.path=", "Add data.path"),
        ("model=cnn", "needs images"),
        ("train.augment=true", "trains on features"),
        ("federation.min_replies=4", "more than the 3 sites"),
        ("method=known_transition method.path=gone.csv", "does not exist"),
        ("device=cuda:63", "Use device=auto"),
    ],
)
def test_what_cannot_run_is_refused_before_any_file_is_written(tmp_path, words, message):
    with pytest.raises(InputError, match=message):
        train(tmp_path / "run", *as_file(tmp_path, blobs()), *words.split())
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("seed", range(3))
def test_the_ranking_is_scored_as_scikit_learn_scores_it_ties_too(seed):
    rng = np.random.default_rng(seed)
    wrong = rng.random(60) < 0.3
    scores = (rng.random(60) - 0.3 * wrong).round(1)
    expected = roc_auc_score(wrong, -scores), average_precision_score(wrong, -scores)
    assert ranking_quality(wrong, scores) == pytest.approx(expected)
