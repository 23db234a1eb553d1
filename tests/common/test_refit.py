import numpy as np
import pytest
import torch
from support import pictures, settings
from torch import nn

from common.data.encoding import Encoding
from common.data.rows import Rows
from common.models.classifier import Classifier
from common.models.last_layer import LastLayer, NoLastLayer
from common.noise.correction import matrix_after_review
from common.refit.adjustment import FOLDS, Inputs, adjusted_logits, sum_rows
from common.refit.search import search


def problem(rows=60, features=4, classes=3):
    inputs = Inputs(torch.randn(rows, features) / 2, torch.randn(2, rows, classes), torch.randn(rows, classes))
    return inputs, torch.eye(classes)[inputs.features[:, :classes].argmax(1)], torch.arange(rows) % (FOLDS + 1)


def test_the_gradient_is_the_losss_and_each_fit_leaves_out_its_fold():
    (inputs, targets, folds), flat = problem(), torch.randn(FOLDS + 1, 17, requires_grad=True)
    sums = sum_rows(flat, inputs, targets, folds)
    torch.testing.assert_close(sums.gradient, torch.autograd.grad(sums.loss.sum(), flat)[0])
    likelihoods = (adjusted_logits(flat, inputs).log_softmax(2) * targets).sum(2)
    assert sums.held_out[2].item() == pytest.approx(likelihoods[2, folds == 2].sum().item(), rel=1e-5)
    assert sums.held_out[FOLDS] == 0


def test_the_search_reaches_each_penaltys_optimum():
    (inputs, targets, folds), penalties = problem(), torch.tensor([0.1, 10]).repeat_interleave(FOLDS + 1)
    found = search(lambda flat: sum_rows(flat, inputs, targets, folds), penalties, (4, 3, 2), 60, 30).adjustments
    slopes = sum_rows(found, inputs, targets, folds).gradient[:, :12] + penalties[:, None] * found[:, :12]
    assert slopes.abs().max() < 0.02


def test_the_firmest_penalty_keeps_a_lopsided_sample_from_moving_the_bias():
    inputs, folds = Inputs(torch.zeros(100, 1), torch.zeros(1, 100, 2), torch.zeros(100, 2)), torch.full((100,), FOLDS)
    targets, penalties = torch.eye(2)[(torch.arange(100) < 60).long()], torch.tensor([1e4, 1.0])
    found = search(lambda flat: sum_rows(flat, inputs, targets, folds), penalties, (1, 2, 1), 100, 20).adjustments
    # Ten rows too many pull against the penalty and a curvature of 50.
    assert found[:, 3].tolist() == pytest.approx([10 / 10_050, 10 / 75], rel=0.02)


def classifier(model, networks=1):
    chosen = settings(f"model={model}").model.model_copy(update={"networks": networks})
    return Classifier(chosen, Encoding(input_shape=(8, 8, 3)), 3, torch.device("cpu"), "fp32")


@pytest.mark.parametrize(("model", "networks"), [("linear", 1), ("mlp", 2), ("cnn", 1), ("convnet", 1)])
def test_a_written_last_layer_gives_the_logits_of_its_matrix(model, networks):
    layer, rows = LastLayer.of(own := classifier(model, networks)), Rows.of(pictures(5)["x_train"])
    matrix = torch.randn(layer.width + 1, 3) / 100
    own.network.load_state_dict(layer.written(own.weights(), matrix))
    ((_, logits),), (inputs,) = own.outputs(rows), layer.inputs(rows)
    torch.testing.assert_close(logits, inputs @ matrix[:-1] + matrix[-1], atol=1e-3, rtol=1e-3)
    torch.testing.assert_close(layer.read(own.weights()), matrix)


def test_a_network_that_goes_on_after_its_last_layer_is_refused():
    own = classifier("linear")
    own.network.append(nn.LogSoftmax(1))
    with pytest.raises(NoLastLayer):
        list(LastLayer.of(own).inputs(Rows.of(pictures(5)["x_train"])))


@pytest.mark.parametrize(("found", "left"), [(0, 0.3), (150, 150 / 850), (300, 0)])
def test_the_errors_that_a_review_found_leave_the_matrix(found, left):
    given, reviewed = np.repeat([0, 1, 0], [300, 700, 1000]), np.arange(2000) < found
    matrix = matrix_after_review(np.array([[1, 0], [0.3, 0.7]]), given, np.where(reviewed, 1, given), reviewed)
    assert matrix[1, 0] == pytest.approx(left, abs=0.01)
