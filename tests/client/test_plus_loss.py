"""The written-out gradient of FedLNL+'s loss."""

import math
from functools import partial

import pytest
import torch

from client.trainers.plus_loss import WrittenOut, plus_loss


def test_the_loss_of_two_rows_by_hand():
    probs, columns = torch.tensor([[0.8, 0.2], [0.4, 0.6]]), torch.tensor([[0.9, 0.3], [0.1, 0.7]])
    own, other = math.log(0.78 * 0.46) / 2, math.log(0.22 * 0.54) / 2
    expected = -2 * (0.75 * own + 0.25 * other + 0.1 * math.log(1.8 * 1.4))
    assert float(plus_loss(probs.log(), columns, 0.25, 0.1, 2.0)[0]) == pytest.approx(expected)


@pytest.mark.parametrize(("rows", "mixed"), [(5, 0.0), (5, 0.3), (1, 0.3)])
def test_the_gradient_matches_finite_differences(rows, mixed):
    generator = torch.Generator().manual_seed(0)
    logits = torch.randn(rows, 3, generator=generator, dtype=torch.double, requires_grad=True)
    columns = torch.rand(rows, 3, generator=generator, dtype=torch.double)
    loss_of = partial(plus_loss, columns=columns, mixed=mixed, diversity_weight=0.2, scale=1.5)
    assert torch.autograd.gradcheck(lambda each: 3 * WrittenOut.apply(each, loss_of), logits)
