"""Logistic regression from sums."""

import math

import numpy as np
import pytest
import torch
from sklearn.linear_model import LogisticRegression

from common.linear import solver
from common.linear.search import Geometry, Search
from common.linear.sums import FOLDS, assign_folds, sum_rows, with_constant


def tensor(values):
    return torch.tensor(values, dtype=torch.float64)


def test_the_sums_of_two_rows_by_hand():
    """Every fit gives the first row 3 to 1, and the second 1 to 1."""
    weights = tensor([[math.log(3), 0], [0, 0]]).expand(1, FOLDS + 1, 2, 2)
    features, labels, folds = tensor([[1, 1], [0, 1]]), torch.tensor([1, 0]), torch.tensor([0, 4])
    sums = sum_rows(
        features, labels, folds, weights, tensor([[[0.8, 0.2], [0, 1]]]), torch.zeros(1, FOLDS + 1, 2).double()
    )
    first, second = 0.75 * 0.2 + 0.25, 0.5 * 0.8
    assert (-sums.loss[0]).exp().tolist() == pytest.approx([second, *[first * second] * 3, first, first * second])
    assert sums.held_out[0, :, 0].exp().tolist() == pytest.approx([first, 1, 1, 1, second, 1])
    assert sums.held_out[0, 0, -1].exp() == pytest.approx(0.9 * 0.2 + 0.1)
    assert sums.counts[0].numpy() == pytest.approx(np.array([[1, 0.375], [0, 0.625]]))
    assert sums.gradient[0, -1].numpy() == pytest.approx(np.array([[0.375, -0.375], [-0.125, 0.125]]))
    assert sums.pairs[0].numpy() == pytest.approx(np.array([[0, 0.25], [0, 0]]))


def test_a_rows_fold_does_not_depend_on_its_neighbours_and_equal_rows_are_spread():
    rows = np.random.default_rng(0).normal(size=(50, 3))
    assert assign_folds(rows, 1)[20:].tolist() == assign_folds(rows[20:], 1).tolist()
    assert assign_folds(rows, 1).tolist() != assign_folds(rows, 2).tolist()
    assert assign_folds(np.ones((10, 3)), 1).bincount().tolist() == [2] * FOLDS


@pytest.mark.parametrize("classes", [2, 4])
def test_the_search_ends_at_scikit_learns_solution(classes):
    rng = np.random.default_rng(0)
    inputs = rng.normal(size=(300, 5)) * [1, 1, 3, 0.2, 1] + 1
    labels = (inputs @ rng.normal(size=(5, classes)) / 2 + rng.gumbel(size=(300, classes))).argmax(1)
    features, folds, deviations = with_constant(tensor(inputs)), assign_folds(inputs, 0), solver.prior_deviations([5])
    gram = features.T @ features / 300
    geometry, search = Geometry(gram, deviations), Search.start(deviations, classes)
    for _ in range(solver.ROUNDS):
        weights = search.in_units(search.trial, deviations)
        sums = sum_rows(features, torch.tensor(labels), folds, weights, search.transitions, gram[-1] @ weights)
        search = search.after(sums, geometry)
    for penalty, fits in zip(search.penalties.tolist(), search.in_units(search.weights, deviations), strict=True):
        for fold, rows in ((FOLDS, slice(None)), (2, (folds != 2).numpy())):
            # With two classes it has one vector of weights, where we have two halves.
            theirs = LogisticRegression(C=(2 if classes == 2 else 1) / penalty, tol=1e-8, max_iter=999)
            expected = theirs.fit(inputs[rows], labels[rows]).predict_proba(inputs)
            assert (features @ fits[fold]).softmax(1).numpy() == pytest.approx(expected, abs=0.005)
