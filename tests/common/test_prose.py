import itertools

import pandas as pd
import pytest

from common.data.profile import ColumnProfile, Draft, Profile
from common.data.reading import Reading
from common.data.table_files import from_frame
from common.kinds.table.draft import draft_columns
from common.kinds.table.profile import profile_table


def combine(template, *parts):
    return [template.format(*each) for each in itertools.islice(itertools.cycle(itertools.product(*parts)), 60)]


def describe(tmp_path, **columns):
    table = from_frame(pd.DataFrame({"verdict": ["a", "b"] * 30, **columns}), "a.csv")
    return profile_table(tmp_path / "a.csv", table, Reading())


FIRST = ["Ana", "Bo", "Cy", "Di", "Ed", "Flo", "Gus", "Hal"]
THINGS = ["card", "parcel", "printer", "invoice", "router", "phone", "screen", "refund"]
HAN = ["手机", "电脑", "包裹", "发票", "屏幕", "订单", "账户", "密码"]


@pytest.mark.parametrize(
    "cells",
    [
        combine("{} broke after {} arrived", THINGS, THINGS),
        combine("where is my {}?", THINGS),
        combine("The customer says that the {} stopped working last week", THINGS[:3]),
        combine("{}坏了而且{}也不能用", HAN, HAN),
        combine("{}が壊れて{}も使えません", HAN, HAN),
    ],
)
def test_prose_is_drafted_as_text_and_no_word_of_it_is_profiled(tmp_path, cells):
    profile = describe(tmp_path, x=cells)
    assert (profile.label_column, profile.id_column, profile.columns["x"].values) == ("verdict", None, {})
    assert draft_columns([profile], Draft({})) == {"x": "text"}


@pytest.mark.parametrize(
    "answers",
    [
        ["Neither agree nor disagree", "Some college, no degree", "Married, spouse absent"],
        ["I agree with it", "I do not agree", "I would rather not say"],
    ],
)
def test_categories_of_several_words_stay_categories(tmp_path, answers):
    profile = describe(tmp_path, x=answers * 20, label=["a", "b"] * 30)
    assert draft_columns([profile], Draft({}))["x"] == sorted(answers)


@pytest.mark.parametrize(
    "cells",
    [
        combine("{}son, Mr. {} Lee", FIRST, FIRST),
        combine("{} {} Street, Leeds LS1 4AB", range(1, 9), FIRST),
        combine("{} rue de la {}, 75002 Paris", range(1, 9), FIRST),
        combine("{}.{}@example.org", FIRST, THINGS),
        combine("北京市朝阳区建国路{}号{}室", range(1, 9), range(1, 9)),
    ],
)
def test_names_and_addresses_are_left_out(tmp_path, cells):
    profile = describe(tmp_path, id=range(60), x=cells, y=[0.5, 1.5, 7.25] * 20, label=["a", "b"] * 30)
    assert "x" not in draft_columns([profile], Draft({}))


def test_a_released_profiles_leftover_column_is_no_text():
    columns = {"x": ColumnProfile(kind="text"), "y": ColumnProfile(kind="number")}
    profile = Profile(site="a", kind="table", rows=9, labels={}, columns=columns)
    assert draft_columns([profile], Draft({})) == {"y": "number"}
