"""A server and real sites, from their bundles, in this process and without the wire between them."""

from flwr.proto.node_pb2 import NodeInfo
from private import SITES

from client.site import Staff
from fedlnl.config.resolve import resolve_settings
from fedlnl.config.sources import from_values, from_words
from fedlnl.deploy import server, site
from fedlnl.deploy.bundle import Bundle
from fedlnl.deploy.provision import provision
from fedlnl.deploy.sent_log import SentLog
from fedlnl.runtimes.local import FIRST_NODE_ID, InProcessGrid
from fedlnl.transport.address import Address
from fedlnl.transport.grid import new_context
from fedlnl.transport.node import answer
from server.app import Observer, build_server_app

EXACT = "threads=1", "device=cpu"


class Stopped(Exception):
    """A site has given up, with this text for its staff."""


class Federation:
    def __init__(self, config, names=SITES):
        self.folder, self.asked, self.heard, self._runs = config.parent, [], [], 0
        provision(config, Address("127.0.0.1", 1), names, self.folder / "bundles", None)

    def load(self, name, *words, out=None, approves=False):
        bundle, out = Bundle.open(self.folder / "bundles" / name, "site"), self.folder / (out or name)
        out.mkdir(exist_ok=True)
        own = from_words([*EXACT, *words]) | from_values({f"data.sites.{name}": self.folder / f"{name}.csv"})
        staff = Staff(bundle.folder, lambda text, code: self.asked.append((name, text)) or approves)
        return site._load_app(
            bundle, resolve_settings(own, bundle.folder / "config.yaml"), out, staff, sent := SentLog(out)
        ), sent

    def run(self, *words, sites=SITES, admitted=None, run=None, **loaded):
        """A keyword gives what `load` returned for that site. Return the summary."""
        apps, self._runs = [loaded.get(name) or self.load(name) for name in sites], self._runs + 1

        def reply_to(request):
            app, sent = apps[request.metadata.dst_node_id - FIRST_NODE_ID]
            self.heard.append((request, reply := answer(app, request)))
            if sent.for_staff:
                raise Stopped(sent.for_staff)
            return reply

        bundle, admitted = Bundle.open(self.folder / "bundles/server", "server"), admitted or (lambda: sites)
        quick = (
            *EXACT,
            "precision=fp32",
            "federation.rounds=2",
            "federation.train_alone=false",
            "federation.join_timeout=0",
        )
        settings = resolve_settings(
            from_words([*quick, "federation.finish_timeout=1", *words]), bundle.folder / "config.yaml"
        )
        task, observer = server._task(bundle, settings, list(admitted())), Observer(lambda _: None)
        self.out = self.folder / (run or f"run-{self._runs}")
        build_server_app(settings, task, self.out, observer, admitted)(_Grid(sites, reply_to), new_context())
        return observer.summary


class _Grid(InProcessGrid):
    def __init__(self, names, reply_to):
        super().__init__(len(names), reply_to)
        self._names = names

    def get_nodes(self):
        return [NodeInfo(node_id=node, name=name) for node, name in zip(self.get_node_ids(), self._names, strict=True)]
