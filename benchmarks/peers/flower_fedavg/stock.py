"""Stock FedAvg, whose actors keep their network and their data from one message to the next."""

from functools import cache

import torch
from flwr.app import ArrayRecord, Context, Message, MetricRecord, RecordDict
from flwr.clientapp import ClientApp
from flwr.serverapp import Grid, ServerApp
from flwr.serverapp.strategy import FedAvg
from peer import Peer

server_app = ServerApp()
client_app = ClientApp()
warm_peer = cache(Peer)


@client_app.train()
def train(message: Message, context: Context) -> Message:
    peer = warm_peer()
    peer.network.load_state_dict(message.content.array_records["arrays"].to_torch_state_dict())
    (inputs, labels), optimizer = peer.site(int(context.node_config["partition-id"])), peer.optimizer()
    for _ in range(peer.work.epochs):
        for rows in torch.randperm(len(labels), device=peer.device).split(peer.work.batch_size):
            peer.step(optimizer, inputs[rows], labels[rows])
    content = {"arrays": ArrayRecord(peer.network.state_dict()), "metrics": MetricRecord({"num-examples": len(labels)})}
    return Message(RecordDict(content), reply_to=message)


@server_app.main()
def main(grid: Grid, context: Context) -> None:
    peer = warm_peer()
    work = peer.work
    strategy = FedAvg(1e-9, 0, min_train_nodes=work.sites_per_round, min_available_nodes=work.sites)
    result = strategy.start(
        grid,
        ArrayRecord(peer.network.state_dict()),
        work.rounds,
        evaluate_fn=lambda server_round, _: peer.end_round() if server_round else None,
    )
    peer.save(result.arrays.to_torch_state_dict())
