"""Whom a running server lets in, and whom a site trusts."""

import shutil
import ssl
import time

import httpx
import pytest
from deployment import Deployment

from common.errors import FedLNLError
from fedlnl.deploy.bundle import Bundle
from fedlnl.deploy.provision import provision, renew_certificate, revoke_site
from fedlnl.deploy.server import run_server
from fedlnl.deploy.site import run_site
from fedlnl.transport import credentials
from fedlnl.transport.address import Address
from fedlnl.transport.fleet import FleetSession
from fedlnl.transport.gate import open_port, serving
from fedlnl.transport.signing import signed_headers


@pytest.fixture(autouse=True)
def no_proxy(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    with Deployment(tmp_path_factory.mktemp("running")) as federation:
        server = federation.server()
        server.says("Waiting for north, south")
        yield federation, server


def copy_of_bundle(federation, name, folder):
    return shutil.copytree(federation.bundles / name, folder / "bundle")


def join(federation, bundle):
    with pytest.raises(FedLNLError) as refusal:
        run_site(bundle, federation.data["north"], [], {}, bundle / "results", stay=False)
    return str(refusal.value)


def post(federation, path, **options):
    trust = ssl.create_default_context(cafile=federation.bundles / "north/ca.crt")
    return httpx.post(f"https://{federation.address}{path}", verify=trust, **options)


@pytest.mark.parametrize(
    "path",
    [
        *("/v1/control/start-run", "/v1/runtime/pull-pending-tasks", "/docs", "/v1/fleet/%2E%2E/control/start-run"),
        *("/v1/fleet/get-fab", "/v1/fleet/register-node"),
    ],
)
def test_the_public_port_serves_nothing_but_what_a_site_needs(running, path):
    response = post(running[0], path)
    assert (response.status_code, response.text) == (403, "only the Fleet API is served on this port")


def test_a_request_without_a_key_is_refused(running):
    response = post(running[0], "/v1/fleet/activate-node")
    assert (response.status_code, response.text) == (401, "the request is not signed with a site's key")


def test_a_sites_public_key_is_of_no_use_without_the_private_one(running):
    federation, _ = running
    trust = ssl.create_default_context(cafile=federation.bundles / "north/ca.crt")
    theirs, mine = credentials.load_public_key(federation.bundles / "server/sites/north.pub"), credentials.new_key()

    class Borrowed:
        sign = staticmethod(mine.sign)

        def public_key(self):
            return theirs

    session = FleetSession(f"https://{federation.address}", Borrowed(), trust)
    with session, pytest.raises(httpx.HTTPStatusError, match="401"):
        session.activate(10)


def test_a_missing_an_unknown_and_a_revoked_key_are_named(running, tmp_path):
    federation, server = running
    bundle = copy_of_bundle(federation, "north", tmp_path)
    (bundle / "site.key").unlink()
    assert "site.key is missing" in join(federation, bundle)
    credentials.write_new_key(bundle / "site.key")
    assert "the key is not registered" in join(federation, bundle)
    revoke_site(federation.bundles, "south")
    assert "the key of south has been revoked" in join(federation, federation.bundles / "south")
    server.says("Refused a request: the key of south has been revoked")


def test_a_site_does_not_trust_another_federations_server(running, tmp_path):
    federation, _ = running
    provision(federation.config, federation.address, ["north"], tmp_path / "other", None)
    assert "is not trusted: unable to get local issuer" in join(federation, tmp_path / "other/north")


@pytest.mark.parametrize(("offset", "words"), [(60, "s ahead of the server's"), (-600, "s behind the server's")])
def test_a_wrong_clock_is_named(running, monkeypatch, offset, words):
    dialler, now = Bundle.open(running[0].bundles / "north", "site").dialler(), time.time
    monkeypatch.setattr(time, "time", lambda: now() + offset)
    with pytest.raises(FedLNLError, match=words), dialler.session():
        pass


def test_a_port_in_use_is_named(running, tmp_path):
    with pytest.raises(FedLNLError, match=r"Cannot listen on 127.0.0.1:\d+: Address already in use"):
        run_server(running[0].bundles / "server", {}, tmp_path, None)


@pytest.mark.parametrize(
    ("host", "days", "at_the_server", "at_the_site"),
    [("127.0.0.1", -1, "expired on", "has expired"), ("other.example", 9, "is for other.example", "mismatch")],
)
def test_both_ends_refuse_a_bad_certificate_and_renewing_mends_it(tmp_path, host, days, at_the_server, at_the_site):
    federation = Deployment(tmp_path)
    bundle = federation.bundles / "server"
    key = credentials.load_private_key(bundle / "server.key")
    bad = credentials.server_certificate(Address(host, 1), key, federation.bundles / "authority", days)
    (bundle / "server.crt").write_bytes(bad)
    with pytest.raises(FedLNLError, match=at_the_server):
        run_server(bundle, {}, federation.run, None)

    with open_port(federation.address) as port, serving(port, bundle):
        assert at_the_site in join(federation, federation.bundles / "north")
    renew_certificate(federation.bundles, None)
    dialler = Bundle.open(federation.bundles / "north", "site").dialler()
    with open_port(federation.address) as port, serving(port, bundle), dialler.session() as session:
        assert session.receive() is None


def test_a_site_of_the_first_release_is_told_to_upgrade_before_it_sends_anything(running):
    federation, server = running
    headers = signed_headers(credentials.load_private_key(federation.bundles / "north/site.key"))
    response = post(federation, "/v1/fleet/pull-messages", headers=headers)
    assert (response.status_code, response.text.rpartition(". ")[2]) == (403, "Upgrade fedlnl at the site")
    server.says("north cannot join: it runs an older fedlnl", 10)


@pytest.mark.parametrize("path", ["/v1/messages/next", "/v1/messages/reply"])
def test_messages_need_a_sites_signature_and_its_login(running, path):
    own = signed_headers(credentials.load_private_key(running[0].bundles / "north/site.key"))
    forged = own | {name: each for name, each in signed_headers(credentials.new_key()).items() if "signature" in name}
    assert [post(running[0], path, headers=each).status_code for each in ({}, forged, own)] == [401, 401, 409]


def test_a_connection_that_fails_at_tls_is_logged(running):
    federation, server = running
    with pytest.raises(httpx.HTTPError):
        httpx.get(f"http://{federation.address}/health")
    server.says("Refused a connection: TLS failed (http request)", 10)
    assert "TLS failed" in (federation.run / "train.log").read_text()
