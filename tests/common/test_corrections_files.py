import pytest

from client.data.labelled import read_labelled
from common.data.problems import Problems
from common.errors import InputError
from common.settings import DataSettings

TABLE = "id,size,label\n1,1,café\n2,2,thé\n3,3,thé\n"


def read(tmp_path, corrections, encoding=None):
    (tmp_path / "a.csv").write_text(TABLE, encoding or "utf-8")
    keys = {"sites": {"a": None}, "classes": ["café", "thé"], "label": "label", "id": "id", "encoding": encoding}
    data = DataSettings(name="table", columns={"size": "number"}, corrections={"a": [corrections]}, **keys)
    return read_labelled(tmp_path / "a.csv", data, "a", problems := Problems()), problems.found


@pytest.mark.parametrize("text", ["id,corrected_label\n", "id,corrected_label\n1,\n2, \n", "id;corrected_label\n;\n"])
def test_a_file_without_decisions_is_reported(tmp_path, text):
    (tmp_path / "fixes.csv").write_text(text)
    _, (problem,) = read(tmp_path, tmp_path / "fixes.csv")
    assert problem.severity == "warning"
    assert "fixes.csv holds no decision" in problem.message


def test_a_folder_without_files_is_reported(tmp_path):
    (tmp_path / "fixes").mkdir()
    (tmp_path / "fixes/notes.docx").touch()
    _, (problem,) = read(tmp_path, tmp_path / "fixes")
    assert "fixes holds no corrections file" in problem.message


def test_a_file_of_no_bytes_is_refused(tmp_path):
    (tmp_path / "fixes.csv").touch()
    with pytest.raises(InputError, match=r"fixes\.csv is empty"):
        read(tmp_path, tmp_path / "fixes.csv")


def test_corrections_are_utf_8_whatever_the_data_is(tmp_path):
    (tmp_path / "fixes.csv").write_text("id,corrected_label\n1,thé\n", "utf-8")
    labelled, problems = read(tmp_path, tmp_path / "fixes.csv", "cp1252")
    assert (labelled.review.decisions, problems) == ({"1": "thé"}, [])
