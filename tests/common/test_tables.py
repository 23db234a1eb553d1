import numpy as np
import openpyxl
import pandas as pd
import pytest
from support import write_table

from client.data.labelled import read_checked, read_labelled
from common.data.problems import Problems
from common.errors import InputError
from common.settings import DataSettings

SHARED = {
    "name": "table",
    "sites": {"a": None},
    "classes": ["well", "ill"],
    "label": "status",
    "id": "record",
    "columns": {"weight": "number", "eye colour": ["blue", "dark brown"]},
}
CLEAN = "record,weight,eye colour,status\n000123,1250.5,dark brown,ill\n000007,,green,well\n000040,-0.25,,well\n"
IDS, LABELS = ["000007", "000040", "000123"], [0, 0, 1]
# The columns are sorted by name. Category 2 is "other", and 3 is "missing".
ROWS = [[2, np.nan], [3, -0.25], [1, 1250.5]]
SEMICOLONS = CLEAN.replace(",", ";").replace(".", ",")


def read(tmp_path, text, **keys):
    (tmp_path / "a.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    return read_checked(tmp_path / "a.csv", DataSettings(**SHARED | keys), "a")


def assert_clean(labelled):
    assert (labelled.ids, labelled.rows.labels.tolist()) == (IDS, LABELS)
    np.testing.assert_array_equal(labelled.rows.inputs, ROWS)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        SEMICOLONS,
        SEMICOLONS.replace("1250,5", "1.250,5"),
        SEMICOLONS.replace("1250,5", "1\u202f250,50").replace("-", "−"),
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        "sep=;\n" + SEMICOLONS,
        CLEAN.replace("1250.5", '"1,250.5"').replace("-0.25", "-25%"),
        "Patients, by status\nExported in May,,,\n,,,\n" + CLEAN.replace("\n", "\n\n") + ",,,\n",
        "Patients; north\n\n" + SEMICOLONS,
        CLEAN.upper().replace(",", " , ").replace("EYE COLOUR", "Eye_Colour"),
        CLEAN.replace(",,green", ",N/A,green").replace(",,well", ",?,well"),
        CLEAN.replace("\n", ",,\n"),
        CLEAN.replace("000040", "record,weight,eye colour,status\n000040"),
        "status,note,eye colour,record,weight\n"
        'well,"two\nlines",,000040,-.25\nill,,dark  brown,000123,1.2505e3\nwell,,green,000007,\n',
    ],
)
def test_a_table_as_people_save_it(tmp_path, text):
    assert_clean(read(tmp_path, text))


def test_parquet_and_xlsx_give_the_same_rows(tmp_path):
    records = [
        ["000123", 1250.5, "dark brown", "ill"],
        ["000007", None, "green", "well"],
        ["000040", -0.25, None, "well"],
    ]
    header = ["record", "weight", "eye colour", "status"]
    pd.DataFrame(records, columns=header).astype({"status": "category"}).set_index("record").to_parquet(
        tmp_path / "a.parquet"
    )
    book = openpyxl.Workbook()
    book.active.append(["Read me"])
    sheet = book.create_sheet()
    for row in (["Patients"], [], header, [123, *records[0][1:]], *records[1:]):
        sheet.append(row)
    sheet["A4"].number_format = "000000"
    book.save(tmp_path / "a.xlsx")
    for name in ("a.parquet", "a.xlsx"):
        assert_clean(read_checked(tmp_path / name, DataSettings(**SHARED), "a"))


def test_a_site_maps_its_own_names(tmp_path):
    text = CLEAN.replace("weight", "Gewicht").replace("ill", "krank")
    assert_clean(read(tmp_path, text, column_names={"a": {"gewicht": "weight"}}, label_names={"a": {"Krank": "ill"}}))


def test_a_thousand_or_one_is_not_guessed(tmp_path):
    text = 'record,weight,eye colour,status\n1,"1,250",blue,ill\n'
    with pytest.raises(InputError, match=r"row 2.*data\.decimal=point"):
        read(tmp_path, text)
    weights = [read(tmp_path, text, decimal=mark).rows.inputs[0, 1] for mark in ("point", "comma")]
    assert weights == [1250, 1.25]


def test_rows_without_an_id_column_are_numbered(tmp_path):
    assert read(tmp_path, "Title\n\n" + CLEAN.replace("\n", "\n\n"), id=None).ids == ["1", "2", "3"]


def test_blank_labels_are_skipped_and_listed(tmp_path):
    labelled = read(tmp_path, CLEAN + "000050,oops,blue,\n000051,1,blue,n/a\n")
    assert_clean(labelled)
    assert labelled.review.skipped == {"000050": "the label is blank", "000051": "the label is blank"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Title\n\n" + CLEAN.replace(",ill", ",il"), r'a\.csv, row 4: the label "il" .* Did you mean "ill"'),
        (CLEAN.replace("weight", "wieght"), r'a\.csv has no column "weight"\. Did you mean "wieght"'),
        (CLEAN.replace("000040", "000123"), r'row 4: the id "000123" is already used, in row 2'),
        (CLEAN.replace("000040", ""), "row 4 has no id"),
        (CLEAN.replace("1250.5", "12 kg"), r'row 2: "12 kg" in column "weight"'),
        (CLEAN.replace("1250.5", "inf"), "not a finite number"),
        (CLEAN.replace("1250.5", '"1250,5"'), "row 2"),
        (CLEAN.replace("1250.5", "1250,5"), "row 2 has 5 cells"),
        (CLEAN.replace("dark", '"dark'), "stray quotation mark"),
        (CLEAN.replace("record", "Weight"), "twice"),
        (CLEAN.encode("utf-16"), "UTF-8"),
        (CLEAN.splitlines()[0], "no usable row"),
        ("\n\n", "is empty"),
        (",".join(map(str, range(5001))), "limit is 5,000"),
    ],
)
def test_a_wrong_table_is_explained(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, text)


def corrected(tmp_path, *files, table=CLEAN):
    paths = [tmp_path / "fixes" / f"{number}.csv" for number in range(len(files))]
    for path, text in zip(paths, files, strict=True):
        path.parent.mkdir(exist_ok=True)
        path.write_text(text, encoding="utf-8")
    return read(tmp_path, table, corrections={"a": [tmp_path / "fixes"]})


def test_corrections_change_confirm_exclude_and_add_up(tmp_path):
    first = "id,corrected_label\n000007,ill\n000040,ill\n000050,well\n"
    second = "id,corrected_label\n000040,(exclude)\n000123,ILL\n000007,\n"
    labelled = corrected(tmp_path, first, second, table=CLEAN + "000050,1,blue,\n")
    assert dict(zip(labelled.ids, labelled.rows.labels, strict=True)) == {"000007": 1, "000050": 0, "000123": 1}
    review = labelled.review
    assert (review.corrected, review.confirmed, review.excluded, review.skipped) == (2, 1, 1, {})
    assert (tmp_path / "a.csv").read_text().startswith(CLEAN)


def test_a_list_saved_by_a_spreadsheet_works_as_corrections(tmp_path):
    saved = "\ufeffid;is_label_issue;label_score;Corrected Label\r\n7;TRUE;0,01;ill\r\n40;FALSE;0,9;\r\n"
    assert corrected(tmp_path, saved).review.decisions == {"000007": "ill"}


def test_an_id_that_looks_like_a_formula_is_found(tmp_path):
    table = CLEAN.replace("000007", "=SUM(A1)")
    assert corrected(tmp_path, "id,corrected_label\n'=SUM(A1),ill\n", table=table).review.decisions == {
        "=SUM(A1)": "ill"
    }


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,corrected_label\n999,ill\n", 'row 2: the site has no row with id "999"'),
        ("id,corrected_label\n40,ill\n", 'no row with id "40"'),
        ("id,corrected_label\n000007,sick\n", 'row 2: "sick" is not a class'),
        ("id,corrected_label\n000007,ill\n7,well\n", "row 3.*corrected twice"),
        ("id,given_label\n000007,ill\n", 'no column "corrected_label"'),
    ],
)
def test_wrong_corrections_are_explained(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        corrected(tmp_path, text, table=CLEAN + "040,1,blue,well\n")


def test_many_problems_of_a_kind_do_not_bury_the_others(tmp_path):
    table = [
        ["record", "weight", "eye colour", "status"],
        *([n, "x", "blue", "ill"] for n in range(99)),
        [0, 1, "", "?!"],
    ]
    problems = Problems()
    read_labelled(write_table(tmp_path / "a.csv", table), DataSettings(**SHARED), "a", problems)
    kinds = [problem.kind for problem in problems.found]
    assert (kinds.count("not_a_number"), kinds.count("unknown_label"), kinds.count("repeated_id")) == (21, 1, 1)
