"""Where a table's header is, whether it has one, and how its lines split into cells."""

import csv
import io

import openpyxl
import pytest

from common.data.table_files import read_table
from common.errors import InputError

WORDS = [
    "the printer is on fire again",
    "please send me a new card",
    "I cannot log in since Monday",
    "where is my refund",
]
NAMES = ["Ana Silva", "Bo Chen", "Cy Young", "Di Marco", "Ed Stone", "Flo Rida", "Gus Hall", "Hal Moore"]
KINDS_OF_ROWS = {
    "numbers and a label": lambda n: [f"{4.9 + n * 7 % 5:.2f}", f"{3.1 + n % 3:.1f}", ["elm", "oak"][n % 2]],
    "numbers only": lambda n: [f"{4.9 + n * 7 % 5:.2f}", f"{3.1 + n % 3:.1f}", n % 2],
    "words only": lambda n: [NAMES[n % 8] + "x" * (n // 8), ["red", "blue", "green"][n % 3], ["y", "n"][n % 2]],
    "a text and a label": lambda n: [f"{WORDS[n % 4]} {n}", ["bill", "login"][n % 2]],
    "a label that comes once": lambda n: [f"{WORDS[n % 4]} {n}", ["bill", "login"][n % 2] if n else "rare"],
    "an id, a text and a number": lambda n: [n, f"{WORDS[n % 4]} {n}", (n + 1) % 2],
    "an id, a name and a number": lambda n: [n, NAMES[n % 8] + "x" * (n // 8), (n + 1) % 2],
    "codes": lambda n: [f"P-{n:03}", n % 3, f"w{n}"],
    "files": lambda n: [f"img_{n}.jpg", n % 3],
    "equal cells": lambda n: [n % 2 + 1, n % 3 + 1, n % 5 + 1, "BLR"[n % 3]],
    "counting cells": lambda n: [n % 2 + 1, n % 3 + 2, (n + 2) % 5 + 1],
    "a person": lambda n: [NAMES[n % 8], f"19{50 + n}-03-0{n % 9 + 1}", n or "unknown", "ab"[n % 2]],
    "gaps": lambda n: [n, "" if n < 2 else 1.5 * n, "" if n < 2 else n % 7, "ab"[n % 2]],
}  # fmt: skip


def as_csv(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(rows)
    return text.getvalue()


def read(tmp_path, text, *expected):
    (tmp_path / "a.txt").write_bytes(text.encode())
    return read_table(tmp_path / "a.txt", expected)


def whole(table):
    return [list(table.cells.columns), *table.cells.to_numpy().tolist()]


@pytest.mark.parametrize("expected", [(), ("label", "id")])
@pytest.mark.parametrize("kind", KINDS_OF_ROWS)
def test_a_table_without_a_header_is_refused_and_no_cell_is_quoted(tmp_path, kind, expected):
    rows = [KINDS_OF_ROWS[kind](n) for n in range(24)]
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    book.save(tmp_path / "a.xlsx")
    (tmp_path / "a.csv").write_text(as_csv(rows))
    for name in ("a.csv", "a.xlsx"):
        with pytest.raises(InputError, match=r"no header: row \d looks like the rows below it\. Add") as error:
            read_table(tmp_path / name, expected)
        assert '"' not in str(error.value)


@pytest.mark.parametrize("kind", KINDS_OF_ROWS)
def test_the_same_rows_are_read_below_any_names(tmp_path, kind):
    rows = [[str(cell) for cell in KINDS_OF_ROWS[kind](n)] for n in range(24)]
    header = ["Betreff", "Größe", "V3", "Art"][: len(rows[0])]
    assert whole(read(tmp_path, as_csv([header, *rows]))) == [header, *rows]


@pytest.mark.parametrize(
    "header",
    ["0,1,2,3", "0,1,2,sort", "2019,2020,2021,sort", "400.5,402.1,404.9,sort", "a,b,c,elm", "0.5,1.7,1.2,label"],
)
def test_columns_may_be_named_by_numbers_or_by_a_value(tmp_path, header):
    rows = [[n / 7, n / 9, n / 11, ["elm", "oak"][n % 2]] for n in range(1, 24)]
    assert list(read(tmp_path, f"{header}\n{as_csv(rows)}").cells.columns) == header.split(",")


def test_naming_the_label_settles_a_header_that_looks_like_a_row(tmp_path):
    text = "1.5,0.4,1.1,sort\n" + as_csv([n / 7, n / 9, n / 11, "ab"[n % 2]] for n in range(24))
    with pytest.raises(InputError, match="--label"):
        read(tmp_path, text)
    assert len(read(tmp_path, text, "sort")) == 24


def test_rows_that_are_not_read_as_data_are_named(tmp_path):
    table = read(tmp_path, "Tickets, May\ntext,label\nfoo,a\ntext,label\nbar,b\n\ufeffText, LABEL\nbaz,a\n")
    assert whole(table) == [["text", "label"], ["foo", "a"], ["bar", "b"], ["baz", "a"]]
    above, again = (problem.message for problem in table.problems)
    assert "row 1 above it is left out" in above
    assert "(row 4, 6)" in again


def test_joined_files_with_another_column_order_are_refused(tmp_path):
    with pytest.raises(InputError, match="row 3 repeats the header in another order"):
        read(tmp_path, "x,z,label\n1,2,a\nz,x,label\n4,3,b\n")


@pytest.mark.parametrize(
    "text",
    [
        '"x"\t"z"\t"label"\n"1"\t5.5\t1\t"a b"\n"2"\t7\t2\t"c"\n',
        '"x" "z" "label"\n"1" 5.5 1 "a b"\n"2" 7 2 "c"\n',
        '"x","z","label"\n"1",5.5,1,"a b"\n"2",7,2,"c"\n',
        '"","x","z","label"\n"1",5.5,1,"a b"\n"2",7,2,"c"\n',
        "x\tz\tlabel\n1\t5.5\t1\ta b\n2\t7\t2\tc\n",
        '     x   z   label \r\n1  5.5   1   "a b"\r\n2    7   2       c  \r\n',
    ],
)
def test_row_names_as_r_writes_them(tmp_path, text):
    assert whole(read(tmp_path, text)) == [
        ["column 1", "x", "z", "label"],
        ["1", "5.5", "1", "a b"],
        ["2", "7", "2", "c"],
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("n,x,label\n1,5,31,a\n2,7,25,b\n", "row 2 has 4 cells"),
        ("id\tx\tlabel\n1\t5.5\ta\tfoo\n2\t7.5\tb\tbar\n", "row 2 has 4 cells"),
        ("x z label\n1 2 a\n3 b\n4 5 a\n", "row 3 has 2 cells.*spaces"),
    ],
)
def test_cells_never_shift_into_other_columns(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, text)


def test_spaces_separate_only_where_nothing_else_does(tmp_path):
    assert whole(read(tmp_path, "x z label\n2,5  5,1 a\n3,5 4,2   b\n"))[2] == ["3,5", "4,2", "b"]
    assert whole(read(tmp_path, "Patients in May\nid, x, label\n1, 2, a\n2, 3, b\n"))[0] == ["id", "x", "label"]
    assert whole(read(tmp_path, "my text\nvery good\nvery bad\n", "my text"))[1] == ["very good"]
    assert whole(read(tmp_path, "file\nmy cat.png\nmy dog.png\n"))[1] == ["my cat.png"]
    assert whole(read(tmp_path, 'text\na; b\n"c, d; e"\n', "text")) == [["text"], ["a; b"], ["c, d; e"]]


@pytest.mark.parametrize("expected", [(), ("label",)])
@pytest.mark.parametrize("separator", ",;\t|")
@pytest.mark.parametrize("line", ["a, b, c", "a; b", "a\tb", "a|b", 'he said "no", twice', "id,label", 'C:\\"x\\"'])
def test_long_quoted_texts_stay_whole(tmp_path, separator, line, expected):
    rows = [["text", "label"], *([f"{n} " + "\n".join([line] * 30), "ab"[n % 2]] for n in range(5))]
    rows.append(["long " * 40_000 + "end", "a"])
    assert whole(read(tmp_path, as_csv(rows, delimiter=separator), *expected)) == rows


@pytest.mark.parametrize(
    "texts",
    [['"Great" film', "dull", 'a 5" nail'], ['"It starts here', "goes on, and on", 'and ends"'], ['"', "a", "b"]],
)
def test_quotation_marks_in_plain_tsv_are_text(tmp_path, texts):
    rows = [["text", "label"], *([text, "a"] for text in texts)]
    assert whole(read(tmp_path, "".join("\t".join(row) + "\n" for row in rows))) == rows


def test_quotation_marks_escaped_as_r_does(tmp_path):
    table = read(tmp_path, '"text" "label"\n"1" "he said \\"no, thanks\\"" "a"\n"2" "fine" "b"\n')
    assert table.cells["text"].tolist() == ['he said "no, thanks"', "fine"]
