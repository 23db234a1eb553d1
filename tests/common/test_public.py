import gzip
import pickle
import urllib.error
from pathlib import Path

import numpy as np
import pytest
import sklearn.datasets
import torchvision.datasets

from common.errors import FedLNLError, InputError
from common.settings import DataSettings
from fedlnl.datasets import public

IMAGES = np.random.default_rng(0).integers(256, size=(2, 32, 32, 3), dtype=np.uint8)
PLANES = IMAGES.transpose(0, 3, 1, 2).reshape(2, 3072)


def write_cifar10(root):
    folder = root / "cifar-10-batches-py"
    folder.mkdir(parents=True)
    for number, name in enumerate([*(f"data_batch_{n}" for n in range(1, 6)), "test_batch"]):
        (folder / name).write_bytes(pickle.dumps({"data": PLANES, "labels": [number, 9]}, protocol=2))
    (folder / "batches.meta").write_bytes(pickle.dumps({"label_names": list("abcdefghij")}))
    return folder


def test_the_digits_are_those_of_scikit_learn():
    ours, theirs = public.read_digits(DataSettings(name="digits")).test, sklearn.datasets.load_digits()
    assert ours.labels.tolist() == theirs.target[::4].tolist()
    assert ours.inputs[..., 0] / 255 * 16 == pytest.approx(theirs.images[::4], abs=0.04)


@pytest.mark.parametrize("inner", [True, False])
def test_cifar10_from_its_folder_or_the_parent(tmp_path, inner):
    folder = write_cifar10(tmp_path)
    dataset = public.read_cifar10(DataSettings(name="cifar10", path=folder if inner else tmp_path))
    assert dataset.train.labels.tolist() == [0, 9, 1, 9, 2, 9, 3, 9, 4, 9]
    np.testing.assert_array_equal(dataset.test.inputs, IMAGES)


def test_cifar100_takes_the_fine_labels(tmp_path):
    for name in ("train", "test"):
        (tmp_path / name).write_bytes(pickle.dumps({b"data": PLANES, b"fine_labels": [2, 0], b"coarse_labels": [1, 1]}))
    (tmp_path / "meta").write_bytes(pickle.dumps({b"fine_label_names": [b"x", b"y", b"z"]}))
    dataset = public.read_cifar100(DataSettings(name="cifar100", path=tmp_path))
    assert (dataset.train.labels.tolist(), dataset.classes) == ([2, 0], ["x", "y", "z"])


def test_a_pickle_cannot_run_code(tmp_path):
    class Touch:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    (write_cifar10(tmp_path) / "data_batch_2").write_bytes(pickle.dumps(Touch()))
    with pytest.raises(InputError, match=r"data_batch_2 .* asks to run"):
        public.read_cifar10(DataSettings(name="cifar10", path=tmp_path))
    assert not (tmp_path / "ran").exists()


def test_a_missing_batch_is_named(tmp_path):
    (write_cifar10(tmp_path) / "data_batch_4").unlink()
    with pytest.raises(InputError, match="data_batch_4 is missing"):
        public.read_cifar10(DataSettings(name="cifar10", path=tmp_path))


@pytest.mark.parametrize("suffix", ["", ".gz"])
def test_fashion_mnist_packed_or_not(tmp_path, suffix):
    folder = tmp_path / "FashionMNIST" / "raw"
    folder.mkdir(parents=True)
    for stem in ("train", "t10k"):
        for name, values in (("images-idx3", IMAGES[:, :28, :28, 0]), ("labels-idx1", np.uint8([9, 1]))):
            content = bytes([0, 0, 8, values.ndim]) + np.array(values.shape, ">u4").tobytes() + values.tobytes()
            (folder / f"{stem}-{name}-ubyte{suffix}").write_bytes(gzip.compress(content) if suffix else content)
    dataset = public.read_fashion_mnist(DataSettings(name="fashion_mnist", path=tmp_path))
    assert [dataset.classes[label] for label in dataset.train.labels] == ["Ankle boot", "Trouser"]
    np.testing.assert_array_equal(dataset.test.inputs, IMAGES[:, :28, :28, :1])


def test_a_data_set_is_downloaded_once_and_only_without_a_path(tmp_path, monkeypatch):
    downloads = []
    monkeypatch.setattr(torchvision.datasets, "CIFAR10", lambda root, download: downloads.append(write_cifar10(root)))
    with pytest.raises(InputError, match="does not hold"):
        public.read_cifar10(DataSettings(name="cifar10", path=tmp_path))
    assert not downloads
    for _ in range(2):
        assert len(public.read_cifar10(DataSettings(name="cifar10")).train) == 10
    assert len(downloads) == 1


def test_a_failed_download_names_the_way_round(monkeypatch):
    def offline(root, download):
        raise urllib.error.URLError("no route")

    monkeypatch.setattr(torchvision.datasets, "CIFAR10", offline)
    with pytest.raises(FedLNLError, match=r"no route.*data\.path"):
        public.read_cifar10(DataSettings(name="cifar10"))
