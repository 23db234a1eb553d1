import runpy
from itertools import permutations
from pathlib import Path

import pytest
import yaml
from hydra import compose, initialize_config_dir
from support import PROJECT, settings

from client.trainers import TRAINERS
from common.errors import InputError
from common.models.architectures import ARCHITECTURES
from common.setting_keys import GROUPS
from fedlnl.config.groups import options
from fedlnl.config.resolve import resolve_settings
from fedlnl.config.sources import flatten, from_words
from fedlnl.run_folder import default_folder, write_config
from server.strategies import STRATEGIES


def from_yaml(tmp_path, text, *words):
    (tmp_path / "c.yaml").write_text(text, encoding="utf-8")
    return resolve_settings(from_words(words), tmp_path / "c.yaml")


def test_the_default_is_the_demo_and_other_data_starts_clean_and_as_published():
    assert (settings().data.name, settings().noise.name) == ("digits", "pair")
    other = settings("data=cifar10", "method=fedlnl")
    assert (other.noise.name, other.federation.rounds, other.method.options["diversity_weight"]) == ("none", 300, 0.01)
    assert (other.train.lr, other.train.momentum, other.train.batch_size, other.train.epochs) == (0.01, 0.9, 64, 3)


def test_every_choice_has_its_code():
    assert options("method") == sorted(STRATEGIES) == sorted(TRAINERS)
    assert options("model") == sorted([*ARCHITECTURES, "sentence", "timm", "transformers"])


def test_the_reference_is_up_to_date_and_has_every_key():
    manual = (PROJECT / "docs" / "configuration.md").read_text(encoding="utf-8")
    regenerated = runpy.run_path(PROJECT / "docs" / "write_reference.py")["with_tables"](manual)
    assert manual == regenerated, "run: python docs/write_reference.py"
    for group in GROUPS:
        for name in options(group):
            keys = [key for key in flatten(settings(f"{group}={name}").as_dict()) if not key.endswith(".name")]
            assert [key for key in (name, *keys) if f"`{key}`" not in manual] == []


def test_a_choice_s_file_holds_no_default():
    for group in GROUPS:
        for path in (PROJECT / "conf" / group).glob("*.yaml"):
            assert yaml.safe_load(path.read_text(encoding="utf-8")) == {"name": path.stem}


@pytest.mark.parametrize(
    ("before", "after"), [*permutations(["fedlnl_plus", "fedlnl", "dividemix", "volminnet", "fedlnl_g"], 2)]
)
def test_another_method_takes_no_value_from_a_stored_one(tmp_path, before, after):
    write_config(tmp_path / "config.yaml", settings("data=cifar10", f"method={before}"))
    replaced = resolve_settings(from_words([f"method={after}"]), tmp_path / "config.yaml")
    assert replaced == settings("data=cifar10", f"method={after}")


def test_the_keys_beside_method_auto_are_those_of_fedlnl_plus(tmp_path):
    text = "method: {name: auto, diversity_weight: 0.5}\n"
    weights = [
        from_yaml(tmp_path, text, *words).method.options["diversity_weight"]
        for words in ([], ["method=fedlnl_plus"], ["method=fedlnl"])
    ]
    assert weights == [0.5, 0.5, 0.01]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("federation.round=3", 'Did you mean "federation.rounds"'),
        ("rounds=3", 'Did you mean "federation.rounds"'),
        ("train.learning_rate=3", "no setting"),
        ("metod=fedavg", 'Did you mean "method"'),
        ("seed.x=1", "no setting"),
        ("train=3", "no setting"),
        ("method=FedAVG", 'Did you mean "fedavg"'),
        ("noise=symetric", 'Did you mean "symmetric"'),
        ("model=../config", "There is no model"),
        ("experiment=dmo", 'Did you mean "demo"'),
        ("train.optimizer=adamm", 'Did you mean "adam"'),
        ("method=fedlnl method.decy=1", 'Did you mean "method.decay"'),
        ("method.decy=1", 'Did you mean "method[.]'),
        ("method=fedlnl method.decay=2", "method.decay=2 is not valid: it must be less than or equal to 1"),
        ("noise.rate=-0.1", "greater than or equal to 0"),
        ("noise=symmetric noise.rate=40", "less than or equal to 1"),
        ("noise.rate=0.5", "below 0.5"),
        ("noise.rate=nan", "finite"),
        ("noise.rate=0,4", "point for decimals"),
        ("data=cifar10 noise.rate=0.2", "does not apply to noise=none.*noise=pair"),
        ("partition.sites=0", "greater than 0"),
        ("partition.sites=2.5", "valid integer"),
        ("threads=many", "'auto' or a valid integer"),
        ("seed=", "seed=null is not valid"),
        ("device=gpu", 'Use "auto"'),
        ("fedavg", "Write KEY=VALUE"),
        ("run.yaml", "--config run.yaml"),
    ],
)
def test_a_wrong_setting_is_explained(words, message):
    with pytest.raises(InputError, match=message):
        settings(*words.split())


def test_paths_and_names_are_literal_text():
    path = "/data/café (1)/${oc.env:HOME}=a,b.npz"
    data = settings("data=arrays", f"data.path={path}", "+data.classes=[no,010,'a,b',null]", "data.given=1e3").data
    assert (data.path, data.classes, data.given) == (Path(path), ["no", "010", "a,b", "null"], "1e3")


@pytest.mark.parametrize(
    "text",
    [
        "data:\n  name: arrays\n  path: d.npz\n  classes: [no, 010]\ntrain:\n  lr: 1e-3\nfederation:\n",
        "\ufeffdata: arrays\r\ndata.path: d.npz\r\ndata.classes: no, 010\r\ntrain.lr: 0.001\r\n",
    ],
)
def test_a_file_s_paths_start_from_the_file(tmp_path, text):
    loaded = from_yaml(tmp_path, text)
    assert (loaded.data.path, loaded.data.classes, loaded.train.lr) == (tmp_path / "d.npz", ["no", "010"], 0.001)


def test_the_command_line_can_replace_a_file_s_choice(tmp_path):
    text = "method: {name: fedlnl, decay: 0.9}\npartition: {name: dirichlet, alpha: 2, sites: 7}\nseed: 4\n"
    loaded = from_yaml(tmp_path, text, "method=fedavg", "partition=iid", "seed=5")
    assert (loaded.method.options, loaded.partition.name, loaded.partition.sites, loaded.seed) == ({}, "iid", 7, 5)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("seed: 1\nseed: 2\n", 'line 2: "seed" is set twice'),
        ("train.lr: 1\ntrain: {lr: 2}\n", "train.lr is set twice"),
        ("train:\n\tlr: 1\n", "line 2"),
        ("seed=1\n", "must hold settings"),
        ("trian: {lr: 1}\n", r'c\.yaml: There is no setting "trian.lr". Did you mean "train.lr"'),
        ("format_version: 99\n", "Upgrade fedlnl"),
    ],
)
def test_a_wrong_file_is_explained(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        from_yaml(tmp_path, text)


def test_the_default_folder_ignores_only_what_a_resume_may_change():
    free = "federation.rounds=7", "runtime=processes", "threads=2", "device=cpu", "noise.rate=0.40"
    assert default_folder(settings(*free)) == default_folder(settings()) != default_folder(settings("seed=1"))


def test_the_caller_s_own_hydra_is_left_alone(tmp_path):
    (tmp_path / "theirs.yaml").write_text("answer: 42\n")
    with initialize_config_dir(str(tmp_path), version_base="1.3"):
        assert settings().method.name
        assert compose("theirs").answer == 42


def test_an_empty_config_does_not_quietly_train_the_demo(tmp_path):
    (tmp_path / "empty.yaml").write_text("# lost in an export\n")
    with pytest.raises(InputError, match="holds no settings"):
        resolve_settings({}, tmp_path / "empty.yaml")
