"""The options of `describe`, `init` and `check`, and the trial of a draft on its own data."""

import re
from functools import partial

import pytest
from PIL import Image
from support import command, write_table

from client.data.labelled import read_checked
from common.errors import InputError
from fedlnl.config.resolve import resolve_settings
from fedlnl.deploy.bundle import CONFIG
from fedlnl.deploy.provision import provision
from fedlnl.deploy.site import run_site
from fedlnl.onboarding.check import check_site
from fedlnl.onboarding.init import write_config, write_profile
from fedlnl.transport.address import Address

CLASSES = ["erkältet", "gesund"]


def german(path, encoding):
    lines = ["id\tgröße\tlabel", *(f"{n}\t{n % 7}.5\t{CLASSES[n % 2]}" for n in range(12))]
    path.write_bytes("\r\n".join(lines).encode(encoding))
    return path


def visits(path, person="person", visits_each=3):
    rows = ([n // visits_each, n * 7 % 11 + 0.5, "ab"[n % 2]] for n in range(60))
    return write_table(path, [[person, "x", "label"], *rows])


def init(*paths, label=None, id_column=None, **options):
    out = paths[0].parent / "c.yaml"
    said = write_config(paths, None, label, id_column, out, **options)
    return resolve_settings({}, out), said


def profile(path, **options):
    write_profile(path, None, None, path.with_suffix(".yaml"), **options)
    return path.with_suffix(".yaml")


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_is_read_once_it_is_named(tmp_path, encoding):
    path = german(tmp_path / "a.txt", encoding)
    with pytest.raises(InputError, match=r"not UTF-8.*--encoding or data\.encoding"):
        init(path)
    for data in (init(path, encoding=encoding)[0].data, init(profile(path, encoding=encoding))[0].data):
        assert (data.encoding, data.classes, list(data.columns)) == (encoding, CLASSES, ["größe"])
        assert len(read_checked(path, data, "a").ids) == 12


@pytest.mark.parametrize(
    ("saved", "named", "message"),
    [
        ("cp1252", "windows", "is not an encoding"),
        ("cp1252", "base64", "is not an encoding"),
        ("cp1252", "utf-16", "is not utf-16 text"),
        ("utf-16-le", "cp1252", "is not cp1252 text"),
        ("utf-16", "cp1252", "is not cp1252 text"),
        ("utf-8", "cp1252", "is UTF-8, and would be garbled"),
    ],
)
def test_a_wrong_encoding_garbles_nothing(tmp_path, saved, named, message):
    with pytest.raises(InputError, match=message):
        init(german(tmp_path / "a.csv", saved), encoding=named)


def test_sites_may_differ_in_their_encoding(tmp_path):
    a, b = german(tmp_path / "a.csv", "cp1252"), german(tmp_path / "b.csv", "utf-8")
    done = command("init", a, b, "--encoding", "cp1252", "--encoding", "b=utf-8", "--out", tmp_path / "d.yaml")
    assert "cp1252, utf-8 at b" in done.stdout
    for settings in (resolve_settings({}, tmp_path / "d.yaml"), init(profile(a, encoding="cp1252"), profile(b))[0]):
        assert (settings.data.encoding, settings.data.site_encodings) == ("cp1252", {"b": "utf-8"})
        assert all(check_site(path, settings, None)["ok"] for path in (a, b))
    provision(tmp_path / "d.yaml", Address("fl.example.org", 8443), [], tmp_path / "bundles", None)
    shipped = {site: resolve_settings({}, tmp_path / "bundles" / site / CONFIG).data for site in "ab"}
    assert [data.at_site(site).encoding for site, data in shipped.items()] == ["cp1252", "utf-8"]
    german(a, "utf-16")
    assert [check_site(a, settings, None, encoding)["ok"] for encoding in (None, "utf-16")] == [False, True]


def test_a_real_site_overrules_the_encoding_in_its_bundle(tmp_path, monkeypatch):
    a, b = german(tmp_path / "a.csv", "cp1252"), german(tmp_path / "b.csv", "utf-8")
    command("init", a, b, "--encoding", "cp1252", "--encoding", "b=utf-8", "--out", tmp_path / "d.yaml")
    provision(tmp_path / "d.yaml", Address("fl.example.org", 8443), [], tmp_path / "bundles", None)
    monkeypatch.setattr("fedlnl.deploy.site._serve", lambda *_: None)
    join = partial(run_site, tmp_path / "bundles/b", german(b, "utf-16"), [], out=tmp_path / "out", stay=False)
    with pytest.raises(InputError, match="UTF-8"):
        join({})
    assert join({"data.encoding": "utf-16"}) == tmp_path / "out"


def test_the_group_reaches_the_config_under_each_sites_name(tmp_path):
    a, b = visits(tmp_path / "a.csv"), visits(tmp_path / "b.csv", "Fall")
    settings, said = init(profile(a, group="person"), profile(b, group="fall"))
    data = settings.data
    assert (data.group, data.column_names, list(data.columns)) == ("person", {"b": {"Fall": "person"}}, ["x"])
    assert "Group column  person" in said
    assert len(set(read_checked(b, data, "b").groups)) == 20


def test_a_column_that_repeats_at_one_site_is_the_group_at_all(tmp_path):
    a, b = visits(tmp_path / "a.csv", "id", visits_each=1), visits(tmp_path / "b.csv", "id")
    for paths in ((a, b), (b, a), (profile(a), profile(b))):
        data = init(*paths)[0].data
        assert (data.group, data.id) == ("id", None)


def test_a_list_of_images_may_have_a_group_and_folders_may_not(tmp_path):
    for n in range(12):
        (folder := tmp_path / "north" / "ab"[n % 2]).mkdir(parents=True, exist_ok=True)
        Image.new("L", (8, 8), n).save(folder / f"{n}.png")
    with pytest.raises(InputError, match="--group"):
        init(tmp_path / "north", group="person")
    rows = ([f"{'ab'[n % 2]}/{n}.png", "ab"[n % 2], n // 3] for n in range(12))
    write_table(tmp_path / "north" / "labels.csv", [["file", "label", "person"], *rows])
    assert init(tmp_path / "north", group="person")[0].data.group == "person"
    with pytest.raises(InputError, match="--decimal is for tables"):
        init(tmp_path / "north", decimal="comma")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"label": "x"}, "describe` again"),
        ({"label": "z"}, "--label"),
        ({"group": "z"}, "--group"),
        ({"id_column": "z"}, "--id"),
    ],
)
def test_an_option_that_a_profile_cannot_meet_is_not_ignored(tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        init(profile(visits(tmp_path / "a.csv", "age")), **options)


def test_init_says_which_cells_check_would_refuse(tmp_path):
    settings, said = init(visits(tmp_path / "a.csv"), id_column="person")
    assert re.search(r"Not ready to train:\n.*already used.*data\.group.*drop data\.id", said)
    assert "Next: settle that" in said
    assert settings.data.id == "person"


def test_init_writes_no_config_that_leaves_the_dates_open(tmp_path):
    lines = ([f"{1 + n % 12:02}/{1 + n % 7:02}/2024", "ab"[n % 2]] for n in range(20))
    with pytest.raises(InputError, match="--date-order"):
        init(write_table(tmp_path / "a.csv", [["seen", "label"], *lines]))
    assert not (tmp_path / "c.yaml").exists()
    assert resolve_settings({}, tmp_path / "c.draft.yaml").data.columns == {"seen": "date"}


def test_an_option_settles_what_the_trial_finds_ambiguous(tmp_path):
    path = write_table(tmp_path / "a.csv", [["x", "label"], *([f"1,{250 + n}", "ab"[n % 2]] for n in range(20))])
    assert "the option --decimal" in init(path)[1]
    assert read_checked(path, init(path, decimal="comma")[0].data, "a").rows.inputs[0, 0] == 1.25


def test_init_says_which_rows_its_config_loses(tmp_path):
    path = write_table(tmp_path / "a.csv", [["x", "label"], *([n % 7 / 2, ["a", "b", ""][n % 3]] for n in range(30))])
    assert "10 rows skipped (the label is blank)" in init(path)[1]
