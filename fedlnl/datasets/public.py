"""Public data sets: scikit-learn's digits and iris, and Fashion-MNIST and CIFAR in torchvision's layout.

torchvision downloads the files. They are read here, because its readers refuse any copy with another checksum and
unpickle without restriction.
"""

import gzip
import pickle
import sys
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import Any

import numpy as np
from platformdirs import user_cache_path

from common.errors import FedLNLError, InputError
from common.files import lock_folder
from common.settings import DataSettings
from fedlnl.datasets.cifar_n import read_human_labels
from fedlnl.datasets.dataset import Dataset, build_dataset

_FASHION_CLASSES = "T-shirt/top,Trouser,Pullover,Dress,Coat,Sandal,Shirt,Sneaker,Bag,Ankle boot".split(",")  # noqa: SIM905
_FASHION_FILES = {
    "x_train": "train-images-idx3-ubyte",
    "y_train": "train-labels-idx1-ubyte",
    "x_test": "t10k-images-idx3-ubyte",
    "y_test": "t10k-labels-idx1-ubyte",
}


def read_digits(data: DataSettings) -> Dataset:
    from sklearn.datasets import load_digits

    digits = load_digits()
    images = np.round(digits.images * 255 / 16).astype(np.uint8)
    return build_dataset(_with_test_quarter(images, digits.target), data, "digits")


def read_iris(data: DataSettings) -> Dataset:
    from sklearn.datasets import load_iris

    iris = load_iris()
    return build_dataset(_with_test_quarter(iris.data, iris.target) | {"classes": iris.target_names}, data, "iris")


def _with_test_quarter(inputs: np.ndarray, labels: np.ndarray) -> dict[str, np.ndarray]:
    """The test rows are the same for every seed."""
    test = np.arange(len(inputs)) % 4 == 0
    return {"x_train": inputs[~test], "x_test": inputs[test], "y_train": labels[~test], "y_test": labels[test]}


def read_fashion_mnist(data: DataSettings) -> Dataset:
    folder = _locate(data, "FashionMNIST", Path("FashionMNIST/raw"), _FASHION_FILES["x_train"])
    arrays = {name: _read_idx(folder / file) for name, file in _FASHION_FILES.items()}
    return build_dataset({**arrays, "classes": np.array(_FASHION_CLASSES)}, data, str(folder))


def read_cifar10(data: DataSettings) -> Dataset:
    folder = _locate(data, "CIFAR10", Path("cifar-10-batches-py"), "data_batch_1")
    splits = {"train": [f"data_batch_{number}" for number in range(1, 6)], "test": ["test_batch"]}
    return _read_cifar(data, folder, splits, "labels", "batches.meta", "label_names")


def read_cifar100(data: DataSettings) -> Dataset:
    folder = _locate(data, "CIFAR100", Path("cifar-100-python"), "train")
    return _read_cifar(data, folder, {"train": ["train"], "test": ["test"]}, "fine_labels", "meta", "fine_label_names")


def _locate(data: DataSettings, torchvision_name: str, inner: Path, first_file: str) -> Path:
    """Find the folder with the files. `data.path` may be that folder or one above it."""
    root = data.path or _download(data.name, torchvision_name)
    for folder in (root / inner, root / inner.name, root):
        if (folder / first_file).is_file() or (folder / f"{first_file}.gz").is_file():
            return folder
    raise InputError(
        f"{root} does not hold {inner / first_file}. Point data.path at the unpacked data set, "
        "or leave data.path out to download it."
    )


def _download(name: str, torchvision_name: str) -> Path:
    root = user_cache_path("fedlnl") / name
    with lock_folder(root):
        if not (root / "complete").exists():
            import torchvision.datasets

            try:
                with redirect_stdout(sys.stderr):
                    getattr(torchvision.datasets, torchvision_name)(root, download=True)
            except (OSError, RuntimeError) as error:
                raise FedLNLError(
                    f"Could not download {name}: {str(error).strip().splitlines()[-1]}. "
                    "Check the network, or point data.path at a copy."
                ) from None
            (root / "complete").touch()
    return root


@contextmanager
def _parsing(path: Path) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        raise InputError(f"{path} is missing. Unpack the whole data set again.") from None
    except (OSError, EOFError, ValueError, LookupError, TypeError, zlib.error, pickle.UnpicklingError) as error:
        raise InputError(f"{path} is not in the data set's format ({error}). Fetch the data set again.") from None


def _read_idx(path: Path) -> np.ndarray:
    packed = path.with_name(f"{path.name}.gz")
    with _parsing(path):
        content = gzip.decompress(packed.read_bytes()) if packed.exists() and not path.exists() else path.read_bytes()
        shape = np.frombuffer(content, ">u4", count=content[3], offset=4)
        return np.frombuffer(content, np.uint8, offset=4 + shape.nbytes).reshape(shape)


class _ArraysOnly(pickle.Unpickler):
    """A pickle can name any function to call. CIFAR's need only those that rebuild a NumPy array."""

    _ALLOWED = frozenset(
        {
            "numpy.ndarray",
            "numpy.dtype",
            "numpy._core.multiarray._reconstruct",
            "numpy._core.multiarray.scalar",
            "numpy._core.numeric._frombuffer",
            "_codecs.encode",
        }
    )

    def find_class(self, module: str, name: str) -> Any:
        module = module.replace("numpy.core", "numpy._core")
        if f"{module}.{name}" not in self._ALLOWED:
            raise pickle.UnpicklingError(f"it asks to run {module}.{name}")
        return super().find_class(module, name)


def _unpickle(path: Path) -> dict[str, Any]:
    with path.open("rb") as file:
        content = dict(_ArraysOnly(file, encoding="latin1").load())
    return {key.decode() if isinstance(key, bytes) else key: value for key, value in content.items()}


def _read_cifar(
    data: DataSettings, folder: Path, splits: dict[str, list[str]], label_key: str, meta_file: str, names_key: str
) -> Dataset:
    arrays: dict[str, np.ndarray] = {}
    for split, files in splits.items():
        images, labels = [], []
        for file in files:
            with _parsing(folder / file):
                batch = _unpickle(folder / file)
                images.append(np.asarray(batch["data"]).reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1))
                labels.append(np.asarray(batch[label_key]))
        arrays |= {f"x_{split}": np.concatenate(images), f"y_{split}": np.concatenate(labels)}
    with _parsing(folder / meta_file):
        arrays["classes"] = np.array(_unpickle(folder / meta_file)[names_key])
    arrays |= read_human_labels(data, folder, arrays["y_train"])
    return build_dataset(arrays, data, str(folder))
