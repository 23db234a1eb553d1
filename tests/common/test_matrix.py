import numpy as np
import pytest

from common.errors import InputError
from server.matrix_file import read_matrix, write_matrix

CLASSES = ["cat", "dog", "red fox"]
MATRIX = [[0.7, 0.3, 0], [0, 1, 0], [0.125, 0.25, 0.625]]
CLEAN = "true,cat,dog,red fox\ncat,0.7,0.3,0\ndog,0,1,0\nred fox,0.125,0.25,0.625\n"
BARE = "0.7,0.3,0\n0,1,0\n0.125,0.25,0.625\n"


def read(tmp_path, text, classes=CLASSES):
    (tmp_path / "t.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    return read_matrix(tmp_path / "t.csv", classes)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        BARE,
        BARE.replace(",", " "),
        BARE.replace(",", ";").replace(".", ","),
        "cat,dog,red fox\n" + BARE,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", "\t"),
        "sep=;\n" + CLEAN.replace(",", ";"),
        CLEAN.replace(",", " , ").upper(),
        "Label noise,,,\n,,,\n" + CLEAN.replace("\n", "\n\n") + ",,,\n",
        "Label noise, as measured in May\n" + CLEAN,
        CLEAN.replace("\n", ",,\n"),
        ",red fox,cat,dog\ndog,0,0,100%\nred fox,62.5%,12.5%,25%\ncat,0,70%,30%\n",
        ",0,1,2\n0,0.7,0.3,0\n1,0,1,0\n2,0.125,0.25,0.625\n",
    ],
)
def test_a_matrix_as_people_save_it(tmp_path, text):
    np.testing.assert_allclose(read(tmp_path, text), MATRIX)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("0.7", "0.6"), "line 2 sums to 0.9"),
        ("0.7,0,0.125\n0.3,1,0.25\n0,0,0.625\n", "transpose it"),
        (CLEAN.replace("0.7,0.3", "1.3,-0.3"), '"1.3" is not a chance'),
        (CLEAN.replace("0.7", "nan"), '"nan" is not a chance'),
        (CLEAN.replace("\ndog", "\ndgo"), 'line 3: "dgo" is not a class. Did you mean "dog"'),
        (CLEAN.replace("\ndog", "\ncat"), 'lacks the class "dog"'),
        ("0.5,0.5\n0.5,0.5\n", "there are 3 classes"),
        (BARE + "0,0,1\n", "line 1"),
        ("", "there are 3 classes"),
        (CLEAN.encode("utf-16"), "Save it again as UTF-8"),
    ],
)
def test_a_wrong_matrix_is_explained(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, text)


def test_odd_names_survive_a_round_trip_and_are_not_formulas(tmp_path):
    classes = ["=SUM(A1)", 'a,"b";c', "010"]
    write_matrix(tmp_path / "t.csv", np.array(MATRIX), classes)
    assert "\n'=SUM(A1)," in (tmp_path / "t.csv").read_text()
    np.testing.assert_allclose(read_matrix(tmp_path / "t.csv", classes), MATRIX)
