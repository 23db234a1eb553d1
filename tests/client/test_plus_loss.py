"""The written-out gradient of FedLNL+'s loss."""

import math

import pytest
import torch

from client.trainers.plus_loss import PlusLoss


def test_the_loss_of_two_rows_by_hand():
    probs, columns = torch.tensor([[0.8, 0.2], [0.4, 0.6]]), torch.tensor([[0.9, 0.3], [0.1, 0.7]])
    own, other = math.log(0.78 * 0.46) / 2, math.log(0.22 * 0.54) / 2
    expected = -2 * (0.75 * own + 0.25 * other + 0.1 * math.log(1.8 * 1.4))
    assert float(PlusLoss.apply(probs.log(), columns, 0.25, 0.1, 2.0)) == pytest.approx(expected)


@pytest.mark.parametrize(("rows", "mixed"), [(5, 0.0), (5, 0.3), (1, 0.3)])
def test_the_gradient_matches_finite_differences(rows, mixed):
    generator = torch.Generator().manual_seed(0)
    logits = torch.randn(rows, 3, generator=generator, dtype=torch.double, requires_grad=True)
    columns = torch.rand(rows, 3, generator=generator, dtype=torch.double)
    assert torch.autograd.gradcheck(lambda each: 3 * PlusLoss.apply(each, columns, mixed, 0.2, 1.5), logits)
