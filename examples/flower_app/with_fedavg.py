"""An ordinary Flower app on digits with 40% wrong labels. `python FILE` runs it in Flower's simulation."""

import torch
from flwr.app import ArrayRecord, Context, Message, MetricRecord, RecordDict
from flwr.clientapp import ClientApp
from flwr.serverapp import Grid, ServerApp
from flwr.serverapp.strategy import FedAvg
from sklearn.datasets import load_digits
from torch import Tensor, nn

NODES, ROUNDS, TEST_ROWS = 3, 20, 297

client_app, server_app = ClientApp(), ServerApp()


def load(node: int | None = None) -> tuple[Tensor, Tensor]:
    """Return a node's rows with their noisy labels, or the test set."""
    digits, generator = load_digits(), torch.Generator().manual_seed(0)
    inputs, labels = torch.tensor(digits.data / 6 - 1).float(), torch.tensor(digits.target)
    order = torch.randperm(len(labels), generator=generator)
    noisy = (labels + (torch.rand(len(labels), generator=generator) < 0.4)) % 10
    rows = order[:TEST_ROWS] if node is None else order[TEST_ROWS + node :: NODES]
    return inputs[rows], (labels if node is None else noisy)[rows]


def build_model(arrays: ArrayRecord | None = None) -> nn.Module:
    model = nn.Sequential(nn.Linear(64, 128), nn.ReLU(), nn.Linear(128, 10))
    if arrays:
        model.load_state_dict(arrays.to_torch_state_dict())
    return model


@client_app.train()
def train(message: Message, context: Context) -> Message:
    model, (inputs, labels) = build_model(message.content["arrays"]), load(context.node_config["partition-id"])
    optimizer = torch.optim.SGD(model.parameters(), lr=0.02, momentum=0.9)
    criterion = nn.CrossEntropyLoss()
    for _ in range(3):
        for rows in torch.randperm(len(labels)).split(32):
            optimizer.zero_grad()
            criterion(model(inputs[rows]), labels[rows]).backward()
            optimizer.step()
    metrics = MetricRecord({"num-examples": len(labels)})
    content = RecordDict({"arrays": ArrayRecord(model.state_dict()), "metrics": metrics})
    return Message(content, reply_to=message)


@server_app.main()
def main(grid: Grid, context: Context) -> None:
    strategy = FedAvg(fraction_evaluate=0, min_train_nodes=NODES)
    result = strategy.start(grid, ArrayRecord(build_model().state_dict()), num_rounds=ROUNDS)
    inputs, labels = load()
    print(f"Accuracy: {(build_model(result.arrays)(inputs).argmax(1) == labels).float().mean():.3f}")


if __name__ == "__main__":
    from flwr.simulation import run_simulation

    run_simulation(server_app, client_app, NODES, backend_config={"client_resources": {"num_cpus": 1}})
