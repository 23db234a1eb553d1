"""`runtime=processes`: a deployment's own stack on loopback, with throwaway keys and one process for each site."""

from pathlib import Path

from client.app import build_client_app
from fedlnl.supervision.host import hosting
from fedlnl.transport.address import Address
from fedlnl.transport.credentials import issue_server_certificate, write_authority, write_new_key
from fedlnl.transport.gate import Registry, open_port, serving
from fedlnl.transport.grid import new_context
from fedlnl.transport.node import Dialler, answer, requests_from
from fedlnl.workspace import Workspace
from server.app import Observer


def run_processes(workspace: Workspace, observer: Observer) -> None:
    folder, names = workspace.folder, workspace.site_names
    with open_port(Address("127.0.0.1", 0)) as port:
        address = Address(*port.getsockname())
        write_authority(folder)
        issue_server_certificate(folder, address, authority=folder)
        for number, name in enumerate(names):
            Registry(folder).admit(name, write_new_key(folder / f"{number}.key").public_key())
        with (
            serving(port, folder) as grid,
            hosting(serve_as_node, folder, str(address), len(names), workspace.log) as nodes,
        ):
            grid.before_poll = nodes.check
            workspace.server_app(observer)(grid, new_context())


def serve_as_node(folder: Path, address: str, number: int) -> None:
    site = Workspace(folder).site(number, worker=number)
    app = build_client_app(lambda _: site)
    dialler = Dialler(Address.parse(address), folder / f"{number}.key", folder / "ca.crt")
    with dialler.session(heartbeat_seconds=30) as session:  # patient, as many sites may share few cores
        for request in requests_from(session):
            session.send(answer(app, request))
