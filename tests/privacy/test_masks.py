import secrets

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from common.privacy import masks
from common.privacy.fixed_point import Layout, MasksRemain, OutOfRange, add_from_wire, to_wire
from common.protocol.messages import pack, tensors_in, values_in
from common.protocol.statistics import ArrayForm, ReplyForm

FORM = ReplyForm(
    {
        "weights": {"w": ArrayForm((1, 2))},
        "arrays": {"n": ArrayForm((2,), "int64"), "x": ArrayForm((1,), "float64", high=1e100)},
    },
    numbers=("loss",),
    counts=("rows",),
    means=("weights",),
)
SECRETS = {name: secrets.token_bytes(32) for name in "abc"}
KEYS = {name: masks.public_key(secret) for name, secret in SECRETS.items()}


def reply(w=(0.0, 0.0), n=(0, 0), x=0.0, loss=0.0, rows=1):
    arrays = {"n": torch.tensor(n), "x": torch.tensor([x], dtype=torch.float64)}
    return pack({"loss": loss, "rows": rows}, weights={"w": torch.tensor([w])}, arrays=arrays)


def total_of(replies, nonces=(bytes(16),) * 3, keys=(KEYS,) * 3):
    layout = Layout(FORM, 3)
    total = layout.zeros()
    for name, content, nonce, known in zip("abc", replies, nonces, keys, strict=False):
        masks.add_masks(words := layout.encode(content, 1 / 3), name, SECRETS[name], known, nonce, "job")
        add_from_wire(total, to_wire(words))
    return layout.decode(total)


def test_masks_cancel_and_leave_the_total():
    replies = reply((0.5, -39), (3, 0), 1e60, -0.25, 7), reply((0.25, -39), (4, 1), 1e-30), reply((-2, -39), x=-1e60)
    total = total_of(replies)
    assert tensors_in(total, "weights")["w"].tolist() == [[-1.25, -117]]
    assert tensors_in(total, "arrays")["n"].tolist() == [7, 1]
    assert tensors_in(total, "arrays")["x"].item() == pytest.approx(1e-30, rel=1e-12, abs=0)
    assert values_in(total) == {"loss": -0.25, "rows": 9}


@given(st.lists(st.floats(-39, 39, width=32), min_size=3, max_size=3))
def test_a_total_is_exact_to_rounding_and_the_same_in_any_order(values):
    totals = [
        tensors_in(total_of([reply((each, 0)) for each in order]), "weights")["w"][0, 0]
        for order in (values, values[::-1])
    ]
    assert totals[0] == totals[1]
    assert float(totals[0]) == pytest.approx(sum(values), rel=1e-7, abs=1e-7)


@pytest.mark.parametrize("large", [{"w": (0.0, 41.0)}, {"w": (np.nan, 0.0)}, {"n": (0, 2**34)}, {"x": -1e100}])
def test_what_could_wrap_around_is_an_error(large):
    with pytest.raises(OutOfRange):
        Layout(FORM, 3).encode(reply(**large), 1 / 3)


def test_no_total_opens_without_every_site_the_same_nonce_and_the_same_keys():
    swapped = KEYS | {"a": masks.public_key(bytes(range(32)))}
    for sites, changed in (
        (2, {}),
        (3, {"nonces": (bytes(16), bytes(16), b"1" * 16)}),
        (3, {"keys": (KEYS, KEYS, swapped)}),
    ):
        with pytest.raises(MasksRemain):
            total_of([reply()] * sites, **changed)
    assert masks.fingerprint(swapped) != masks.fingerprint(KEYS) == masks.fingerprint(dict(reversed(KEYS.items())))


def test_a_mask_does_not_repeat_within_a_long_message():
    layout = Layout(ReplyForm({"weights": {"w": ArrayForm((1, 299_999))}}), 3)
    masks.add_masks(words := layout.zeros(), "b", SECRETS["b"], KEYS, bytes(16), "job")
    (values,) = words.values()
    assert len(np.unique(values.view(np.int64))) == 150_000
