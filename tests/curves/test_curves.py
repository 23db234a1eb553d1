"""A change that is not meant to alter a method leaves its seeded losses as they are."""

import json

import pytest
from curves.cases import CASES, STORED, losses


@pytest.mark.parametrize("case", CASES)
def test_the_losses_are_the_stored_ones(tmp_path, case):
    # The tolerance is for another processor's rounding, which training amplifies.
    assert losses(case, tmp_path) == pytest.approx(json.loads(STORED.read_text())[case], rel=1e-3, abs=1e-4)
