import shutil
import stat

import pytest
import yaml
from deployment import Deployment
from private import tables
from support import as_file, blobs, draft, people, read_rows, settings, train_sites, write_table

from common.errors import InputError
from fedlnl.config.sources import from_words
from fedlnl.datasets.split import write_split
from fedlnl.deploy.provision import OwnCertificate, add_site, provision, renew_certificate, revoke_site
from fedlnl.deploy.server import run_server
from fedlnl.transport import credentials
from fedlnl.transport.address import Address
from fedlnl.transport.gate import Registry

ADDRESS = Address("fl.example.org", 8443)


@pytest.fixture
def config(tmp_path):
    tables = [write_table(tmp_path / "private-place" / f"{name}.csv", people(40)[0]) for name in ("north", "south")]
    return draft(tmp_path, *tables, label="status", id="record")


@pytest.fixture
def bundles(tmp_path, config):
    provision(config, ADDRESS, [], tmp_path / "bundles", None)
    return tmp_path / "bundles"


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_keys_are_private_and_a_bundle_holds_nothing_of_another_site(bundles):
    keys = sorted(bundles.rglob("*.key"))
    assert [key.parent.name for key in keys] == ["authority", "north", "server", "south"]
    assert {stat.S_IMODE(key.stat().st_mode) for key in keys} == {0o600}
    assert not any(b"private-place" in content for content in contents(bundles).values())
    assert not any(b"south" in content for content in contents(bundles / "north").values())
    for party, service in (("north", "site"), ("server", "server")):
        assert list(yaml.safe_load((bundles / party / "compose.yaml").read_text())["services"]) == [service]
        assert "fl.example.org:8443" in (bundles / party / "README.md").read_text()


def test_a_site_with_its_own_key_is_added_and_revoked_and_no_other_file_changes(bundles, tmp_path):
    before, key = contents(bundles), credentials.new_key()
    (tmp_path / "east.pub").write_bytes(credentials.public_line(key.public_key()))
    add_site(bundles, "east", tmp_path / "east.pub")
    assert Registry(bundles / "server").names() == ["east", "north", "south"]
    assert not (bundles / "east/site.key").exists()
    revoke_site(bundles, "east")
    assert Registry(bundles / "server").names() == ["north", "south"]
    assert before.items() <= contents(bundles).items()
    with pytest.raises(InputError, match="is or was the key of east"):
        add_site(bundles, "east-2", tmp_path / "east.pub")


@pytest.mark.parametrize(
    ("name", "key", "message"),
    [
        ("North", None, "is taken"),
        ("server", None, "is taken"),
        ("../east", None, "cannot name a site"),
        ("east", "north/site.key", "is a private key"),
        ("east", "north/ca.crt", "not a public ECDSA key"),
    ],
)
def test_a_bad_addition_changes_nothing(bundles, name, key, message):
    before = contents(bundles.parent)
    with pytest.raises(InputError, match=message):
        add_site(bundles, name, key and bundles / key)
    assert contents(bundles.parent) == before


def test_provisioning_again_would_lock_sites_out_and_is_refused(bundles, config):
    with pytest.raises(InputError, match="is not empty"):
        provision(config, ADDRESS, [], bundles, None)


def test_an_organisations_certificate_is_used_if_it_fits(bundles, config, tmp_path):
    own = OwnCertificate(bundles / "server/server.crt", bundles / "server/server.key", bundles / "authority/ca.crt")
    with pytest.raises(InputError, match=r"not for other\.example"):
        provision(config, Address("other.example", 1), [], tmp_path / "own", own)
    with pytest.raises(InputError, match="is not the key of"):
        provision(
            config, ADDRESS, [], tmp_path / "own", OwnCertificate(own.certificate, bundles / "north/site.key", None)
        )
    provision(config, ADDRESS, [], tmp_path / "own", own)
    assert (tmp_path / "own/server/server.crt").read_text().strip() == own.certificate.read_text().strip()
    assert (tmp_path / "own/north/ca.crt").read_bytes() == own.authority.read_bytes()
    assert not (tmp_path / "own/authority").exists()


@pytest.mark.parametrize(
    ("text", "address"),
    [("FL.example.org:8443", ADDRESS), (" https://fl.example.org:8443/", ADDRESS), ("[::1]:9", Address("::1", 9))],
)
def test_an_address_is_read_as_people_type_it(text, address):
    assert Address.parse(text) == address == Address.parse(str(address))


@pytest.mark.parametrize("text", ["fl.example.org", ":8443", "host:0", "host:99999", "host:1/path", "a b:1"])
def test_what_is_no_address_is_refused(text):
    with pytest.raises(InputError, match="HOST:PORT"):
        Address.parse(text)


@pytest.mark.parametrize("kind", ["images", "table"])
def test_a_split_trains_from_its_files_and_its_truth_shows_the_noise(tmp_path, kind):
    data = as_file(tmp_path, blobs(600)) if kind == "table" else ()
    write_split(settings(*data, "noise=pair", "noise.rate=0.2", "partition.sites=2"), tmp_path / "first")
    split = shutil.move(tmp_path / "first", tmp_path / "moved")
    run = train_sites(split / "config.yaml", tmp_path / "run", "federation.rounds=3")
    truth = {row["id"]: row["true_label"] for row in read_rows(split / "truth.csv") if row["site"] == "site-1"}
    given = {row["id"]: row["given_label"] for row in read_rows(run.folder / "sites/site-1/label_issues.csv")}
    assert given.keys() == truth.keys()
    assert sum(given[name] != truth[name] for name in truth) / len(truth) == pytest.approx(0.2, abs=0.07)
    assert run.accuracy > 0.8


@pytest.mark.parametrize("word", ["data.holdout=0.3", "data.group=ward", "data.label=other", "data.classes=well,ill"])
def test_a_server_refuses_to_change_what_the_sites_bundles_fix(tmp_path, word):
    federation = Deployment(tmp_path)
    with pytest.raises(InputError, match=f"{word.partition('=')[0]} is fixed in the sites' bundles.*provision again"):
        run_server(federation.bundles / "server", from_words([word]), federation.run, None)
    assert not federation.run.exists()


def test_a_server_refuses_the_same_change_in_its_own_config(tmp_path):
    bundle = Deployment(tmp_path).bundles / "server"
    (bundle / "config.yaml").write_text((bundle / "config.yaml").read_text().replace("holdout: 0.1", "holdout: 0.3"))
    with pytest.raises(InputError, match=r"data\.holdout is fixed"):
        run_server(bundle, {}, tmp_path / "run", None)


def test_a_certificate_that_the_authority_did_not_sign_is_refused(tmp_path):
    config, address = tables(tmp_path), Address("fl.example.org", 8443)
    for name in ("ours", "theirs"):
        credentials.write_authority(tmp_path / name)
        credentials.issue_server_certificate(tmp_path / name, address, tmp_path / name)

    def own(issuer, authority):
        return OwnCertificate(tmp_path / issuer / "server.crt", tmp_path / issuer / "server.key", authority)

    with pytest.raises(InputError, match="does not vouch for: unable to get local issuer"):
        provision(config, address, [], tmp_path / "bundles", own("theirs", tmp_path / "ours/ca.crt"))
    provision(config, address, [], tmp_path / "bundles", own("ours", tmp_path / "ours/ca.crt"))
    with pytest.raises(InputError, match="does not vouch for"):
        renew_certificate(tmp_path / "bundles", own("theirs", None))


def test_compose_files_take_any_path_a_manifests_files_and_a_gpu(tmp_path):
    folder = tmp_path / 'tëst 😀 "$x"'
    provision(tables(folder, test=True), Address("fl.example.org", 8443), [], tmp_path / "bundles", None)

    def service(party, file):
        return next(
            iter(yaml.load((tmp_path / "bundles" / party / file).read_bytes(), yaml.CSafeLoader)["services"].values())
        )

    mounted = str(folder / "test.csv").replace("$", "$$")
    assert f"{mounted}:{mounted}:ro" in service("server", "compose.yaml")["volumes"]
    assert service("north", "compose.yaml")["volumes"][-1].startswith("${FILES:-${DATA")
    assert service("north", "compose.gpu.yaml")["deploy"]["resources"]["reservations"]["devices"][0][
        "capabilities"
    ] == ["gpu"]
