import numpy as np
import pytest
from support import blobs, pictures

from common.errors import InputError
from common.settings import DataSettings
from fedlnl.datasets.dataset import read_arrays


def read(tmp_path, arrays, **keys):
    np.savez(tmp_path / "d.npz", **{name: values for name, values in arrays.items() if values is not None})
    return read_arrays(DataSettings(name="arrays", path=tmp_path / "d.npz", **keys))


def with_cell(values, index, cell):
    changed = np.array(values, float)
    changed[index] = cell
    return changed


def test_grey_images_gain_a_channel(tmp_path):
    arrays = {name: values[..., 0] if name[0] == "x" else values for name, values in pictures(4).items()}
    assert read(tmp_path, arrays).train.shape == (8, 8, 1)


@pytest.mark.parametrize(
    "respell", [lambda y: y.astype(float), lambda y: y[:, None], lambda y: np.array(["Ant", "bee ", "COW"])[y]]
)
def test_labels_in_other_forms(tmp_path, respell):
    arrays = blobs()
    dataset = read(tmp_path, arrays | {"y_train": respell(arrays["y_train"]), "classes": ["ant", "bee", "cow"]})
    assert dataset.train.labels.tolist() == arrays["y_train"].tolist()
    assert dataset.classes == ["ant", "bee", "cow"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"x_test": None}, 'has no array "x_test"'),
        ({"x_train": with_cell(blobs()["x_train"], (7, 2), np.nan)}, r"x_train\[7, 2\] is nan"),
        ({"x_test": with_cell(blobs()["x_test"], (1, 0), 1e300)}, r"x_test\[1, 0\] is 1e\+300"),
        ({"x_test": np.zeros((90, 9))}, "same shape"),
        ({"x_test": np.zeros((0, 4))}, "x_test is empty"),
        ({"x_train": np.zeros((240, 8, 8))}, "must hold uint8 images"),
        ({"x_train": np.zeros((240, 3, 8, 8), np.uint8)}, "Put the channels last"),
        ({"y_train": np.zeros(5)}, "one label for each of x_train's 240 rows"),
        ({"y_train": with_cell(blobs()["y_train"], 3, -1)}, r"y_train\[3\] is -1"),
        ({"y_train": with_cell(blobs()["y_train"], 3, 0.5)}, r"y_train\[3\] is 0.5"),
        ({"y_train": with_cell(blobs()["y_train"], 3, 1e9)}, "from 0 to 1,999"),
        ({"classes": ["a", "b"]}, "outside the 2 classes"),
        ({"classes": ["a", "b", "A "]}, 'class "A" twice'),
        ({"classes": np.array(["a", "b", "c"], object)}, "Python objects"),
    ],
)
def test_bad_arrays_are_explained(tmp_path, change, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, blobs() | change)


def test_a_misspelt_given_array_gets_the_nearest(tmp_path):
    with pytest.raises(InputError, match='Did you mean "worse"'):
        read(tmp_path, blobs() | {"worse": blobs()["y_train"]}, given="worst")


@pytest.mark.parametrize(
    ("name", "message"), [("gone.npz", "does not exist"), ("cut.npz", "not a whole"), ("", "cannot be read")]
)
def test_a_missing_or_broken_file(tmp_path, name, message):
    np.savez(tmp_path / "whole.npz", **blobs())
    (tmp_path / "cut.npz").write_bytes((tmp_path / "whole.npz").read_bytes()[:999])
    with pytest.raises(InputError, match=message):
        read_arrays(DataSettings(name="arrays", path=tmp_path / name))
