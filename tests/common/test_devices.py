"""What can be checked of the GPU path without a card. Meta tensors, which hold no values, stand in for one."""

import ctypes.util
import gc
import weakref
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from support import QUICK, settings, train, trainer
from torch.utils._python_dispatch import TorchDispatchMode

import fedlnl
from common import devices
from common.data.encoding import Encoding
from common.data.rows import Rows
from common.devices import choose_device, moved
from common.errors import InputError
from common.models.classifier import Classifier
from common.settings import ModelSettings
from fedlnl.runtimes.simulation import only_the_named_gpu
from fedlnl.sweeps import running
from fedlnl.workspace import Workspace

META = torch.device("meta")
NO_KERNEL = "CUDA error: no kernel image is available for execution on the device\nCompile with TORCH_USE_CUDA_DSA"


@pytest.fixture
def cards(monkeypatch):
    """Takes what each card raises when it is used, or None."""

    def install(*faults):
        def ones(size, device):
            if faults[device.index]:
                raise faults[device.index]
            return torch.zeros(size)

        monkeypatch.setattr(devices, "_gpu_count", lambda: len(faults))
        monkeypatch.setattr(devices, "_gpu_fault", devices._gpu_fault.__wrapped__)
        monkeypatch.setattr(devices, "_warn_once", devices._warn_once.__wrapped__)
        monkeypatch.setattr(torch, "ones", ones)

    return install


def test_workers_take_the_cards_that_work_in_turn_unless_one_is_named(cards):
    cards(None, RuntimeError(NO_KERNEL), None)
    assert [choose_device("auto", worker).index for worker in range(4)] == [0, 2, 2, 0]
    assert [choose_device("cuda:2", worker).index for worker in range(2)] == [2, 2]


@pytest.mark.parametrize("fault", [NO_KERNEL, "The NVIDIA driver on your system is too old (found version 11040)."])
def test_a_card_that_does_not_work_is_passed_over_or_refused(cards, caplog, fault):
    cards(RuntimeError(fault))
    assert choose_device("auto").type == "cpu"
    assert fault.partition("\n")[0] in caplog.messages[0]
    with pytest.raises(InputError, match=r"device=cuda does not work .* Update the driver.* device=cpu"):
        choose_device("cuda")


def test_a_full_card_is_not_taken_for_a_broken_one(cards):
    cards(RuntimeError("CUDA error: out of memory"))
    with pytest.raises(RuntimeError, match="out of memory"):
        choose_device("auto")


def test_apples_gpu_is_taken_by_name_and_not_for_float64(monkeypatch):
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)
    with pytest.raises(InputError, match="no Apple GPU"):
        choose_device(settings("device=mps").device)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    assert [choose_device("mps", in_float64=each).type for each in (False, True)] == ["mps", "cpu"]


def test_a_run_says_where_it_computes(tmp_path, capsys):
    fedlnl.train(*QUICK, "data.rows=60", out=tmp_path)
    assert "Computing on the CPU" in capsys.readouterr().err


class Crossings(TorchDispatchMode):
    """Counts the copies between the host and the device. Those to the host get zeros."""

    up = down = 0

    def __torch_dispatch__(self, operation, types, arguments=(), options=None):
        options = options or {}
        if (
            operation is torch.ops.aten._to_copy.default
            and options.get("device", arguments[0].device) != arguments[0].device
        ):
            if options["device"] != META:
                self.down += 1
                return torch.zeros(arguments[0].shape, dtype=arguments[0].dtype)
            self.up += 1
        return operation(*arguments, **options)


def test_a_networks_weights_cross_in_one_copy_for_each_type():
    model = ModelSettings(name="resnet18"), Encoding(input_shape=(8, 8, 3)), 3
    weights, on_device = Classifier(*model, devices.CPU, "fp32").weights(), Classifier(*model, META, "fp32")
    with Crossings() as crossings:
        there = moved(weights, META)
        back = on_device.weights()
    assert (len(weights), crossings.up, crossings.down) == (122, 2, 2)
    for each in (there, back):
        assert [(name, a.shape, a.dtype) for name, a in each.items()] == [
            (n, a.shape, a.dtype) for n, a in weights.items()
        ]


def test_tensors_that_cross_together_keep_their_values():
    class Elsewhere(torch.Tensor):
        device = META

    tensors = {"a": torch.arange(6.0).view(2, 3).T, "n": torch.tensor(7), "b": torch.tensor([0.5])}
    arrived = moved({name: each.as_subclass(Elsewhere) for name, each in tensors.items()}, devices.CPU)
    assert {name: each.tolist() for name, each in arrived.items()} == {
        name: each.tolist() for name, each in tensors.items()
    }


def test_predictions_wait_for_the_device_once_for_many_batches():
    classifier = Classifier(ModelSettings(name="cnn"), Encoding(input_shape=(32, 32, 3)), 10, META, "fp32")
    with Crossings() as crossings:
        ((block, logits),) = classifier.outputs(Rows.of(np.zeros((4000, 32, 32, 3), np.uint8)))
    assert (len(block), logits.shape, crossings.up, crossings.down) == (4000, (4000, 10), 3, 1)


def test_the_default_method_tallies_the_rows_that_are_on_the_device():
    with Crossings() as crossings:
        site = trainer("method=fedlnl_plus", "model=cnn", device="meta")
        before = crossings.up
        site.tally_anchors(torch.ones(2))
    assert crossings.up == before


def test_a_device_keeps_the_rows_of_one_site():
    first = trainer("method=fedavg", device="meta").visit.site
    assert first.source is first.source
    rows = weakref.ref(first.source.store)
    trainer("method=fedavg", device="meta")
    gc.collect()
    assert rows() is None


def test_fp32_turns_tf32_off_for_every_pass_through_the_network(tmp_path, monkeypatch):
    allowed, logits = set(), Classifier.logits
    monkeypatch.setattr(
        Classifier, "logits", lambda *each: allowed.add(torch.backends.cudnn.allow_tf32) or logits(*each)
    )
    train(tmp_path, "method=rofl", "federation.train_alone=true", "data.rows=100")
    assert allowed == {False}


def test_a_sweep_counts_the_cards_in_another_process(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: pytest.fail("this would break every forked run"))
    monkeypatch.setattr(torch.backends.cuda, "is_built", lambda: True)
    monkeypatch.setattr(ctypes.util, "find_library", lambda _: "libcuda.so.1")
    monkeypatch.setattr(devices.subprocess, "run", lambda *_, **__: SimpleNamespace(returncode=0, stdout=b"2\n"))
    monkeypatch.setattr(running, "count_gpus_before_forking", devices.count_gpus_before_forking.__wrapped__)
    assert running.jobs_for([SimpleNamespace(settings=settings())]) == 1
    assert [running._fitted(settings(), 1, slot, 4).device for slot in range(3)] == ["cuda:0", "cuda:1", "cuda:0"]


@pytest.mark.parametrize(("visible", "shown"), [({}, "1"), ({"CUDA_VISIBLE_DEVICES": "3, GPU-8f6d"}, "GPU-8f6d")])
def test_a_simulation_sees_the_named_card_as_its_only_one(tmp_path, monkeypatch, visible, shown):
    plan = settings("runtime=simulation", "device=cuda:1"), None, [], [], None, []
    monkeypatch.setattr(Workspace, "_load", lambda *_: plan)
    workspace = Workspace(tmp_path)
    assert workspace.settings.device == "cuda"
    assert only_the_named_gpu(workspace.named_gpu, visible) == {"CUDA_VISIBLE_DEVICES": shown}
