import numpy as np
import pytest
import torch
from flwr.app import Array, ArrayRecord

from common.protocol.messages import to_record, to_tensors

TENSORS = {
    "counter": torch.tensor(7),
    "empty": torch.zeros(0, 3),
    "flags": torch.tensor([True, False]),
    "transposed": torch.arange(6.0).view(2, 3).T,
    "channels_last": torch.arange(24.0).view(1, 2, 3, 4).contiguous(memory_format=torch.channels_last),
}


@pytest.mark.parametrize("name", TENSORS)
def test_flower_reads_our_records_and_we_read_flowers(name):
    tensors = {name: TENSORS[name]}
    torch.testing.assert_close(dict(to_record(tensors).to_torch_state_dict()), tensors)
    torch.testing.assert_close(to_tensors(to_record(tensors)), tensors)
    torch.testing.assert_close(to_tensors(ArrayRecord({name: Array(TENSORS[name].numpy())})), tensors)


def test_a_record_is_read_in_place_and_does_not_follow_its_source():
    source = torch.ones(5)
    record = to_record({"w": source})
    source += 1
    first, second = (to_tensors(record)["w"].numpy() for _ in range(2))
    assert first.tolist() == [1] * 5
    assert np.shares_memory(first, second)
