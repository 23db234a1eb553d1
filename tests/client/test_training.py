import copy
from functools import partial

import numpy as np
import pytest
import torch
from support import as_file, blobs, metrics, model_for, pictures, read_rows, settings, train, trainer

from client.batches import Batch, Source, epoch_batches
from client.optimizers import fresh_optimizer
from client.perceptron import descend
from client.trainers import TRAINERS
from client.training import Descent
from common.data.encoding import Encoding
from common.data.rows import Rows
from common.devices import uses_bfloat16
from common.kinds.image.augmentation import ShiftAndFlip
from common.models.classifier import Classifier
from common.models.saved_model import SavedModel
from common.noise.transition import diversity
from common.settings import ModelSettings


@pytest.mark.parametrize(("scale", "weight"), [("batch", 0.5), ("paper", 0.5 * 20 / 5)])
def test_one_fedlnl_step_by_hand(scale, weight):
    words = (
        "method.diversity_weight=0.5",
        f"method.diversity_scale={scale}",
        "method.decay=0.5",
        "method.count_weight=5e6",
    )
    fedlnl = trainer("method=fedlnl", *words, concentration=torch.tensor([[3e8, 1e8], [0, 1e8]]))
    probs = torch.tensor([[1.0, 0.0], [1.0, 0.0], [0.0, 1.0]])
    fedlnl.classifier.logits = lambda inputs: probs.log()
    loss = fedlnl.batch_loss(Batch(None, torch.tensor([1, 1, 1]), None))
    # The belief is so firm that the drawn matrix is [[0.75, 0.25], [0, 1]].
    assert float(loss) == pytest.approx(-2 * np.log(0.25) / 3 - weight * float(diversity(probs)), abs=1e-3)
    # Counts of [[0, 2], [0, 1]], each worth 5e6 times two classes.
    assert fedlnl.reply_arrays()["concentration"].tolist() == [[1.5e8, 0.7e8], [0, 0.6e8]]


@pytest.mark.parametrize("method", [name for name in TRAINERS if name != "fedlnl_linear"])  # which sums on the host
@pytest.mark.parametrize("model", ["cnn", "mlp"])
def test_a_visit_stays_on_its_device_and_never_reads_a_value_back(method, model, monkeypatch):
    """Meta tensors have no values and mix with no CPU tensor, so this finds what would stall or break a GPU."""
    # These have CUDA kernels, but no meta ones.
    monkeypatch.setattr(torch, "_sample_dirichlet", torch.empty_like)
    monkeypatch.setattr(
        torch, "_fused_sgd_", lambda values, gradients, *_, **__: torch._foreach_sub_(values, gradients)
    )
    # A pass over the rows before training brings its results to the host, once a visit. Here they are made up.
    monkeypatch.setattr(
        Classifier, "outputs", lambda _, rows, network=None: [(rows, 5 * torch.eye(2)[[0, 1, 0, 0, 0]])]
    )
    monkeypatch.setattr(TRAINERS["fedlnl_plus"], "tally_anchors", lambda *_: {})
    correcting = {"matrix": torch.eye(2), "most_mixed": torch.tensor([0.2])} if method == "fedlnl_plus" else {}
    words = f"method={method}", f"model={model}", "train.batch_size=2", "train.epochs=1"
    on_meta = trainer(*words, device="meta", **correcting)
    loss = on_meta.fit_on(torch.ones(5)) if method == "flrd" else on_meta.fit()
    assert loss.device.type == "meta"


@pytest.mark.parametrize("momentum", [0, 0.9])
def test_the_reused_optimizer_steps_as_a_new_one_of_pytorchs(momentum):
    chosen = settings(f"train.momentum={momentum}", "train.weight_decay=0.1").train
    ours = torch.nn.Linear(3, 2)
    theirs, inputs = copy.deepcopy(ours), torch.tensor([[1.0, -2, 5], [0, 3, 1]])
    for lr in (0.02, 0.005):
        stock = torch.optim.SGD(theirs.parameters(), lr, momentum, weight_decay=0.1)
        for network, optimizer in ((ours, fresh_optimizer(ours, chosen, lr)), (theirs, stock)):
            for _ in range(3):
                network(inputs).square().sum().backward()
                optimizer.step()
                optimizer.zero_grad()
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict())


@pytest.mark.parametrize("native", [False, True])
def test_a_cpu_takes_bfloat16_only_natively_and_for_convolutions(monkeypatch, native):
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: native)
    cases = ("auto", True), ("auto", False), ("fp32", True), ("bf16", False)
    chosen = [uses_bfloat16(precision, torch.device("cpu"), convolutional) for precision, convolutional in cases]
    assert chosen == [native, False, False, True]


@pytest.mark.parametrize("method", ["fedavg", "fedlnl_plus"])
@pytest.mark.parametrize("words", ["model=linear", "model=mlp", "train.momentum=0", "train.weight_decay=0.1"])
def test_a_written_out_backward_pass_steps_as_autograd_does(method, words):
    matrix = {"matrix": torch.tensor([[0.7, 0.3], [0.1, 0.9]]), "most_mixed": torch.tensor([0.3])}
    site = trainer(f"method={method}", "model=mlp", "train.batch_size=2", *words.split(), **matrix)
    classifier, batches, results = site.classifier, list(site.shuffler.epochs(site.source)), []
    batches, start = [each._replace(inputs=each.inputs / 2550) for each in batches], classifier.weights()
    by_hand = partial(descend, site.visit, batches, site.written_out_loss)
    # Twice, as momentum must start afresh.
    for fit in (by_hand, by_hand, lambda: Descent(site.visit).run(batches, site.batch_loss)):
        torch.manual_seed(1)
        classifier.network.load_state_dict(start)
        results.append((fit(), {name: each - start[name] for name, each in classifier.weights().items()}))
    torch.testing.assert_close(results[0], results[1], rtol=0, atol=0)
    torch.testing.assert_close(results[0], results[2], rtol=0, atol=1e-6)
    assert max(each.abs().max() for each in results[0][1].values()) > 0.01


def test_a_trainer_with_its_own_loss_or_step_goes_through_autograd():
    own_loss = type("OwnLoss", (TRAINERS["fedlnl_plus"],), {"batch_loss": lambda *_: None})
    written_out = {name for name, each in {**TRAINERS, "own": own_loss}.items() if each._is_written_out()}
    assert {"fedavg", "fedlnl_plus"} <= written_out
    assert not written_out & {"own", "fedprox", "fedlnl", "rofl"}


def test_shift_and_flip_by_hand():
    image = torch.tensor([[1, 2, 3], [4, 5, 6]], dtype=torch.uint8).view(1, 2, 3, 1).repeat(3, 1, 1, 1)
    moved = ShiftAndFlip(1).apply(image, torch.tensor([[1, 1, False], [0, 2, False], [1, 0, True]]))
    assert moved[..., 0].tolist() == [[[1, 2, 3], [4, 5, 6]], [[0, 0, 0], [2, 3, 0]], [[2, 1, 0], [5, 4, 0]]]


def test_an_epoch_yields_each_row_once_with_its_label():
    source = Source(torch.arange(-2.0, 9)[:, None], torch.arange(2, 9), torch.arange(7))
    batches = list(epoch_batches(source, 3, None, torch.Generator(), lambda rows: rows))
    assert [len(batch.labels) for batch in batches] == [3, 3, 1]
    assert sorted(torch.cat([batch.rows for batch in batches]).tolist()) == list(range(7))
    assert all(batch.inputs[:, 0].tolist() == batch.labels.tolist() == batch.rows.tolist() for batch in batches)


@pytest.mark.parametrize("model", ["linear", "cnn", "convnet", "resnet18", "resnet34", "resnet50"])
def test_each_model_trains_with_a_last_batch_of_one_row(tmp_path, model):
    # A ResNet brings 8 pixels down to one, where batch norm has nothing but the batch to average over.
    words = "partition.sites=1", "train.batch_size=4", "train.epochs=1", "federation.rounds=1"
    run = train(tmp_path / "run", *as_file(tmp_path, pictures(5)), f"model={model}", *words)
    assert np.isfinite(metrics(run.folder)[0]["train_loss"])
    assert all(tensor.isfinite().all() for tensor in SavedModel.load(run.folder / "model").weights.values())


@pytest.mark.parametrize("method", TRAINERS)
@pytest.mark.parametrize("split", [("partition.sites=8",), ("partition=classes", "partition.classes=1")])
def test_sites_with_one_row_or_one_class_train(tmp_path, method, split):
    run = train(
        tmp_path / "run",
        *as_file(tmp_path, pictures(9, classes=3)),
        model_for(method, "cnn"),
        f"method={method}",
        "data.validation_rows=1",
        *split,
    )
    # FedCorr's second stage asks only the sites that look clean.
    replies = {line["replies"] for line in metrics(run.folder) if line.get("stage") != 2}
    assert replies == {len(run.summary["details"]["sites"])}


@pytest.mark.parametrize(
    ("words", "reference"),
    [
        ("train.momentum=0.9", partial(torch.optim.SGD, momentum=0.9)),
        ("train.momentum=0", torch.optim.SGD),
        ("train.weight_decay=0.1", partial(torch.optim.SGD, momentum=0.9, weight_decay=0.1)),
        ("train.optimizer=adam train.momentum=0.5", partial(torch.optim.Adam, betas=(0.5, 0.999))),
        ("train.optimizer=adamw train.weight_decay=0.3", partial(torch.optim.AdamW, weight_decay=0.3)),
    ],
)
def test_a_visit_steps_as_pytorch_s_own_optimiser_would(words, reference):
    site = trainer("method=fedavg", "model=linear", *words.split())
    network, (batch,) = copy.deepcopy(site.classifier.network), site.shuffler.epoch(site.source)
    batch, optimizer = batch._replace(inputs=batch.inputs / 2550), reference(network.parameters(), lr=0.1)
    for _ in range(3):
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(network(batch.inputs), batch.labels).backward()
        optimizer.step()
    Descent(site.visit).run([batch] * 3, site.batch_loss)
    torch.testing.assert_close(site.classifier.network.state_dict(), network.state_dict())


@pytest.mark.parametrize(
    ("words", "is_moved"),
    [
        ("model=cnn", True),
        ("model=cnn train.augment=false", False),
        ("model=mlp", False),
        ("model=mlp train.augment=true", True),
    ],
)
def test_images_are_moved_for_a_convolutional_model_unless_the_settings_differ(words, is_moved):
    site = trainer("method=fedavg", *words.split())
    (batch,) = site.shuffler.epoch(site.source)
    assert torch.equal(batch.inputs, site.classifier.preprocess(site.source.stored(batch.rows))) != is_moved


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
def test_logits_have_the_digits_of_their_precision(precision):
    logits = Classifier(
        ModelSettings(name="mlp"), Encoding(input_shape=(3,)), 4, torch.device("cpu"), precision
    ).logits(torch.randn(5, 3))
    assert torch.equal(logits, logits.bfloat16().float()) == (precision == "bf16")


def test_another_seed_deals_other_rows_to_a_site(tmp_path):
    folders = (train(tmp_path / str(seed), f"seed={seed}", "federation.rounds=1").folder for seed in (0, 1))
    first, second = ({line["id"] for line in read_rows(each / "sites/site-0/label_issues.csv")} for each in folders)
    assert len(first & second) / len(first) == pytest.approx(1 / 3, abs=0.1)


def test_the_model_folder_alone_predicts_as_the_run_reported(tmp_path):
    arrays = blobs()
    run = train(tmp_path / "run", *as_file(tmp_path, arrays), "federation.rounds=5")
    classifier = SavedModel.load(run.folder / "model").classifier(torch.device("cpu"))
    confusion = classifier.confusion(Rows.of(arrays["x_test"], arrays["y_test"]))
    assert confusion.trace() / 90 == run.accuracy > 0.95
