"""Stock FedAvg whose sites turn the weights into tensors and send them back, so that all its time is overhead."""

import time
from pathlib import Path

import safetensors.torch
from flwr.app import ArrayRecord, Context, Message, MetricRecord, RecordDict
from flwr.clientapp import ClientApp
from flwr.serverapp import Grid, ServerApp
from flwr.serverapp.strategy import FedAvg

server_app = ServerApp()
client_app = ClientApp()


@client_app.train()
def train(message: Message, context: Context) -> Message:
    weights = ArrayRecord(message.content.array_records["arrays"].to_torch_state_dict())
    return Message(RecordDict({"arrays": weights, "metrics": MetricRecord({"num-examples": 1})}), reply_to=message)


@server_app.main()
def main(grid: Grid, context: Context) -> None:
    config, times = context.run_config, []
    sites = int(config["sites"])
    result = FedAvg(fraction_evaluate=0, min_train_nodes=sites, min_available_nodes=sites).start(
        grid,
        ArrayRecord(safetensors.torch.load_file(str(config["weights"]))),
        int(config["rounds"]),
        evaluate_fn=lambda *_: times.append(time.monotonic()),
    )
    if len(result.train_metrics_clientapp) == config["rounds"]:
        Path(str(config["times"])).write_text(" ".join(map(str, times[1:])))
