import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from common.devices import seeded
from common.noise import transition as maths

CPU = torch.device("cpu")
LOPSIDED = torch.tensor([[0.8, 0.2], [0.3, 0.7]])


def test_the_loss_reads_rows_as_true_classes():
    # [0.9, 0.1] @ T = [0.75, 0.25], and [0.2, 0.8] @ T = [0.4, 0.6].
    loss = maths.corrected_loss(torch.tensor([[0.9, 0.1], [0.2, 0.8]]), LOPSIDED, torch.tensor([1, 0]))
    assert float(loss) == pytest.approx(-(math.log(0.25) + math.log(0.4)) / 2)


def test_an_impossible_label_gives_a_finite_loss_and_gradient():
    logits = torch.tensor([[200.0, -200.0]], requires_grad=True)
    loss = maths.corrected_loss(logits.softmax(1), torch.eye(2), torch.tensor([1]))
    loss.backward()
    assert loss.isfinite()
    assert logits.grad.isfinite().all()


def test_diversity_by_hand():
    # PᵀP + I = [[2.25, 0.25], [0.25, 1.25]], whose determinant is 2.75.
    assert float(maths.diversity(torch.tensor([[1.0, 0.0], [0.5, 0.5]]))) == pytest.approx(math.log(2.75))


@given(st.integers(1, 9), st.integers(2, 9), st.integers(0, 99))
def test_diversity_is_the_same_from_either_side(rows, classes, seed):
    probs = torch.randn(rows, classes, generator=torch.Generator().manual_seed(seed)).softmax(1)
    assert_close(maths.diversity(probs), torch.logdet(probs.T @ probs + torch.eye(classes)))


def test_counts_have_guesses_in_rows_and_labels_in_columns():
    counts = maths.count_pairs(torch.tensor([0, 0, 0, 2]), torch.tensor([1, 1, 0, 1]), 3)
    assert counts.tolist() == [[1, 2, 0], [0, 0, 0], [0, 1, 0]]


def test_the_belief_decays_and_takes_in_counts():
    updated = maths.update_concentration(torch.tensor([[10.0, 2.0]]), torch.tensor([[0.0, 4.0]]), 0.5, 0.25)
    assert updated.tolist() == [[5.0, 2.0]]


def test_drawn_matrices_average_to_the_belief_even_with_a_zero():
    with seeded(0, CPU):
        draws = torch.stack([maths.draw_transition(torch.tensor([[6.0, 2.0], [0.0, 5.0]])) for _ in range(1000)])
    assert_close(draws.sum(2), torch.ones(1000, 2))
    assert_close(draws.mean(0), torch.tensor([[0.75, 0.25], [0.0, 1.0]]), atol=0.02, rtol=0)
    assert float(draws[:, 0, 0].var()) == pytest.approx(0.75 * 0.25 / 9, rel=0.15)


def test_guesses_follow_the_probabilities():
    with seeded(0, CPU):
        guesses = maths.draw_classes(torch.tensor([[0.7, 0.0, 0.3]]).repeat(5000, 1))
    assert_close(guesses.bincount() / 5000, torch.tensor([0.7, 0.0, 0.3]), atol=0.02, rtol=0)


def test_the_posterior_by_hand():
    # Column 1 of the matrix is [0.2, 0.7]. Times [0.9, 0.1], that is [0.18, 0.07].
    posterior, likelihood = maths.label_posterior(torch.tensor([[0.9, 0.1]]), LOPSIDED.T[[1]])
    assert_close(posterior, torch.tensor([[0.72, 0.28]]))
    assert_close(likelihood, torch.tensor([[0.25]]))


def test_an_empty_row_becomes_the_identity_s():
    assert maths.normalise_rows(torch.tensor([[1.0, 3.0], [0.0, 0.0]])).tolist() == [[0.25, 0.75], [0, 1]]


def test_transition_error_by_hand():
    assert maths.transition_error(LOPSIDED, torch.eye(2)) == pytest.approx(0.25)
