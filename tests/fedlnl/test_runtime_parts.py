import multiprocessing
from types import SimpleNamespace

import pytest
import torch
from flwr.app import Message
from support import settings

from common import devices
from common.protocol.messages import TRAIN, pack, tensors_in, to_record, values_in
from fedlnl.runtimes.local import InProcessGrid
from fedlnl.runtimes.simulation import federation_config
from fedlnl.supervision import resources
from fedlnl.transport.channel import Channel
from fedlnl.transport.packing import in_pieces, pack_message, unpack_request


def test_a_channel_keeps_its_messages_apart_and_tells_when_it_is_closed():
    InProcessGrid(1, None)  # gives messages their run
    near, far = map(Channel, multiprocessing.Pipe())
    for number in range(3):
        near.send(Message(pack({"number": number}, weights={"w": torch.full((4,), 2.0 * number)}), 2, TRAIN))
    near.close()
    contents = [far.receive().content for _ in range(3)]
    with pytest.raises(EOFError):
        far.receive()
    assert [(values_in(each)["number"], tensors_in(each, "weights")["w"][0]) for each in contents] == [
        (0, 0),
        (1, 2),
        (2, 4),
    ]


def test_weights_that_requests_share_cross_a_channel_once():
    InProcessGrid(1, None)
    near, far = map(Channel, multiprocessing.Pipe())
    first, second = (to_record({"w": torch.tensor([each])}) for each in (1.0, 2.0))
    received = []
    for weights, arrays in ((first, second), (first, {}), (second, first), (second, first)):
        near.send(request := Message(pack(weights=weights, arrays=arrays), 2, TRAIN))
        received.append(far.receive().content)
        request.metadata.__dict__["_message_id"] = "asked"
        far.send(Message(pack(weights={"w": torch.tensor([9.0])}), reply_to=request))
        assert tensors_in(near.receive().content, "weights")["w"] == 9
        assert received[-1] == request.content
    assert received[0]["weights"] is received[1]["weights"] is received[3]["arrays"]


def test_packing_loses_nothing():
    InProcessGrid(1, None)
    weights = {"a": torch.arange(100_003.0), "b": torch.ones(3, dtype=torch.uint8), "n": torch.tensor(2)}
    content = pack({"rows": 3, "name": "é"}, weights=weights, arrays={})
    pieces = list(in_pieces(pack_message(Message(content, 2, TRAIN))))
    assert len(pieces) == 2
    assert unpack_request(memoryview(b"".join(pieces))).content == content


@pytest.fixture
def two_gpus(monkeypatch):
    monkeypatch.setattr(devices, "_gpu_count", lambda: 2)
    monkeypatch.setattr(devices, "_gpu_fault", lambda _: "")
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(resources, "cpu_count", lambda: 16)


@pytest.mark.parametrize(
    ("words", "workers", "share"),
    [([], 10, 0.2), (["runtime.workers=3"], 3, 0.5), (["runtime.gpus_per_site=0.1"], 10, 0.1), (["device=cpu"], 10, 0)],
)
def test_simulated_sites_share_the_gpus(two_gpus, words, workers, share):
    chosen = settings("runtime=simulation", *words)
    workspace = SimpleNamespace(settings=chosen, resources=resources.plan_resources(chosen, 50), site_names=range(50))
    config = federation_config(workspace)
    assert (config["init-args-num-cpus"], config["client-resources-num-gpus"]) == (workers, share)
