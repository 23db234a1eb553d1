"""The scenarios and the data sets that comparisons need."""

import pickle

import numpy as np
import pytest
import torch
from PIL import Image
from support import as_file, blobs, people, pictures, read_rows, settings, train, write_table

from common.errors import InputError
from common.kinds.image.files import ImageFiles
from fedlnl.config.complete import complete_settings
from fedlnl.datasets.noise import realised_matrix
from fedlnl.datasets.scenario import build_scenario


def scenario(folder, *words, arrays=None):
    return build_scenario(settings(*as_file(folder, arrays or blobs(4000, 5)), "data.validation_rows=0", *words))


def site_rates(truth):
    return np.array([(truth.labels != truth.given)[rows].mean() for rows in truth.site_rows.values()])


def test_fedcorr_s_noise_spares_some_sites_and_redraws_from_all_classes(tmp_path):
    rates = site_rates(scenario(tmp_path, "noise=per_site", "noise.rho=0.3", "partition.sites=40").truth)
    assert 5 <= (rates > 0).sum() <= 19
    # U(0.5, 1), of which a fifth lands on the true class.
    assert rates[rates > 0].mean() == pytest.approx(0.75 * 0.8, abs=0.08)


def test_each_site_may_have_its_own_rate_and_pairs(tmp_path):
    words = "noise=per_site", "noise.pattern=pair", "noise.rates=0,0.4,0.4", "partition.sites=3"
    truth = scenario(tmp_path, *words).truth
    assert site_rates(truth) == pytest.approx([0, 0.4, 0.4], abs=0.04)
    _, second, third = (
        realised_matrix(truth.labels[rows], truth.given[rows], 5) > 0 for rows in truth.site_rows.values()
    )
    assert second.sum(1).tolist() == [2] * 5
    assert (second != third).any()


def test_instance_noise_follows_the_input(tmp_path):
    arrays = blobs(4000, 5)
    # Each class has two clusters, and all rows of a cluster are alike.
    cluster = 2 * arrays["y_train"] + np.arange(4000) % 2
    arrays |= {"x_train": np.random.default_rng(0).normal(size=(10, 300))[cluster], "x_test": np.zeros((90, 300))}
    truth = scenario(tmp_path, "noise=instance", "noise.rate=0.3", arrays=arrays).truth
    wrong = truth.labels != truth.given
    assert wrong.mean() == pytest.approx(0.3, abs=0.03)
    counts = np.array([np.bincount(truth.given[wrong & (cluster == each)], minlength=5) for each in range(10)])
    assert counts.max(1).sum() > 0.8 * wrong.sum()
    assert (counts.argmax(1)[::2] != counts.argmax(1)[1::2]).any()


def test_open_set_rows_come_from_a_class_that_has_left_the_task(tmp_path):
    arrays = blobs(4000, 5)
    built = scenario(tmp_path, "noise=open_set", "noise.rate=0.25", "partition.sites=1", arrays=arrays)
    (site,), (rows,) = built.sites.values(), built.truth.site_rows.values()
    foreign = arrays["y_train"][site.raw.positions] == 4
    assert (len(built.task.classes), built.task.test.labels.max(), site.raw.labels.max()) == (4, 3, 3)
    assert foreign.mean() == pytest.approx(0.25, abs=0.03)
    assert np.array_equal(foreign, built.truth.labels[rows] == -1)
    with pytest.raises(InputError, match="must leave two"):
        scenario(tmp_path, "noise=open_set", arrays=blobs(classes=2))


@pytest.mark.parametrize(("arrays", "share"), [(blobs(4000, 5), 1 - 0.9**6), (pictures(2000), 0.1)])
def test_attribute_noise_changes_inputs_and_no_label(tmp_path, arrays, share):
    built = scenario(tmp_path, "noise=attribute", "noise.rate=0.1", "partition.sites=1", arrays=arrays)
    (site,) = built.sites.values()
    changed = (site.raw.inputs != arrays["x_train"].astype(site.raw.inputs.dtype)).reshape(len(site.raw), -1).any(1)
    assert changed.mean() == pytest.approx(share, abs=0.03)
    assert np.array_equal(changed, built.truth.damaged)
    assert np.array_equal(site.raw.labels, arrays["y_train"])


@pytest.mark.parametrize("noise", ["attribute", "instance", "per_site"])
def test_a_table_with_categories_and_gaps_takes_each_noise(tmp_path, noise):
    path = write_table(tmp_path / "all.csv", people(200)[0])
    run = train(tmp_path / "run", "data=table", f"data.path={path}", "data.label=status", f"noise={noise}")
    assert 0 <= run.summary["label_auroc"] <= 1


def test_fedcorr_s_partition_gives_a_site_some_of_the_classes(tmp_path):
    truth = scenario(tmp_path, "partition=fedcorr", "partition.p=0.4", "partition.sites=40").truth
    assert np.mean([len(set(truth.labels[rows])) for rows in truth.site_rows.values()]) == pytest.approx(2, abs=0.5)
    assert sorted(np.concatenate(list(truth.site_rows.values()))) == list(range(4000))


def test_a_group_is_never_split(tmp_path):
    arrays = blobs(12) | {"who": np.array(list("aaaaabbbcccd"))}

    def sites(*words):
        truth = scenario(tmp_path, "partition=group", *words, arrays=arrays).truth
        return ["".join(arrays["who"][rows]) for rows in truth.site_rows.values()]

    assert sites("data.group=who") == ["aaaaa", "bbb", "ccc", "d"]
    assert sites("data.group=who", "partition.sites=2") == ["aaaaad", "bbbccc"]
    with pytest.raises(InputError, match=r"Add data\.group"):
        sites()


def test_a_table_s_column_can_name_the_groups(tmp_path):
    path = write_table(tmp_path / "all.csv", people(200)[0])
    words = "data=table", f"data.path={path}", "data.label=status", "data.group=visits", "partition=group"
    assert len(build_scenario(complete_settings(settings(*words))).sites) in range(2, 9)


@pytest.fixture
def cifar100(tmp_path):
    folder = tmp_path / "cifar-100-python"
    folder.mkdir()
    batch = {"data": np.zeros((6, 3072), np.uint8), "fine_labels": [0, 1, 2, 0, 1, 2]}
    for name, content in (("train", batch), ("test", batch), ("meta", {"fine_label_names": list("xyz")})):
        (folder / name).write_bytes(pickle.dumps(content))
    labels = {"clean_label": np.array(batch["fine_labels"]), "noisy_label": np.array([0, 0, 2, 0, 1, 1])}
    torch.save(labels, tmp_path / "CIFAR-100_human.pt")
    (tmp_path / "side_info_cifar100N.csv").write_text("Image-batch,Worker-id,Work-time\n0--3,7,1\n4--5,2,1\n")
    return "data=cifar100", f"data.path={tmp_path}", "data.given=noisy_fine", "data.validation_rows=0"


def test_cifar_n_gives_labels_and_annotators(cifar100):
    built = build_scenario(settings(*cifar100, "data.group=worker", "partition=group"))
    assert [site.raw.labels.tolist() for site in built.sites.values()] == [[1, 1], [0, 0, 2, 0]]


class Planted:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


def test_a_wrong_cifar_n_file_is_named_and_never_run(tmp_path, cifar100):
    faults = {
        "has 4 labels for 6": {"clean_label": np.zeros(4, int), "noisy_label": np.zeros(4, int)},
        "another order": {"clean_label": np.zeros(6, int), "noisy_label": np.zeros(6, int)},
        "holds more than arrays": {"noisy_label": Planted(tmp_path / "ran")},
    }
    for message, content in faults.items():
        torch.save(content, tmp_path / "CIFAR-100_human.pt")
        with pytest.raises(InputError, match=rf"CIFAR-100_human\.pt.*{message}"):
            build_scenario(settings(*cifar100, "partition.sites=2"))
    assert not (tmp_path / "ran").exists()


@pytest.fixture
def clothing(tmp_path):
    """The colour tells the class. The label files also list images that the key lists leave out."""
    root, names = tmp_path / "clothing", [f"images/{number % 10}/{number:02}/x,{number}.jpg" for number in range(40)]
    for number, name in enumerate(names):
        (root / name).parent.mkdir(parents=True)
        Image.new("RGB", (20, 30), (200 * (number % 2), 0, 99)).save(root / name)
    files = {
        "noisy_train_key_list": names[:24],
        "clean_test_key_list": names[24:32],
        "clean_val_key_list": names[32:36],
        "noisy_label_kv": [f"{name} {number % 2 if number < 24 else 0}" for number, name in enumerate(names)],
        "clean_label_kv": [f"{name} {number % 2}" for number, name in enumerate(names)][20:],
        "category_names_eng": ["T-Shirt", "Shirt", *(f"class {number}" for number in range(12))],
    }
    for name, lines in files.items():
        (root / f"{name}.txt").write_text("\r\n".join(lines) + "\r\n\r\n")
    return root, ("data=clothing1m", f"data.path={root}", "data.image_size=32")


def test_clothing1m_trains_from_its_files(tmp_path, clothing):
    built = build_scenario(settings(*clothing[1]))
    assert (isinstance(built.task.test.store, ImageFiles), len(built.task.validation)) == (True, 4)
    run = train(tmp_path / "run", *clothing[1], "method=fedavg", "model=linear")
    assert (run.accuracy, "noise_rate" in run.summary) == (1, False)
    listed = [line["id"] for path in run.folder.glob("sites/*/label_issues.csv") for line in read_rows(path)]
    assert sorted(listed) == sorted((clothing[0] / "noisy_train_key_list.txt").read_text().split())


@pytest.mark.slow
def test_clothing1m_trains_a_pretrained_resnet50(tmp_path, clothing):
    words = "experiment=table6", "federation.rounds=1", "train.epochs=1", "partition.sites=2", "runtime.workers=2"
    assert train(tmp_path / "run", *clothing[1], *words).summary["rounds"] == 1


@pytest.mark.parametrize("name", ["clean_label_kv.txt", "images/3/03/x,3.jpg"])
def test_a_missing_clothing1m_file_is_named(clothing, name):
    (clothing[0] / name).unlink()
    with pytest.raises(InputError, match=f"{name} is missing"):
        build_scenario(settings(*clothing[1]))
