import numpy as np
import onnxruntime
import pandas as pd
import pytest
from support import draft

import fedlnl
from fedlnl.inference.export import export_onnx


def orders(rows, seed):
    """An order is late if it is placed at a weekend, at night or in December."""
    random = np.random.default_rng(seed)
    placed = pd.Timestamp("2022-01-01") + pd.to_timedelta(random.integers(0, 700 * 24, rows), "h")
    is_late = (placed.day_of_week > 4) | (placed.hour < 6) | (placed.month == 12)
    columns = {"placed": placed, "price": random.integers(900, 3000, rows) * 1.0}
    return pd.DataFrame(columns | {"shop": random.choice(["Große Straße", "Éire"], rows), "label": is_late})


def as_typed(frame):
    prices = [f"${price:,.{2 * (row % 2)}f}" for row, price in enumerate(frame["price"])]
    return frame.assign(placed=frame["placed"].dt.strftime("%m/%d/%y %I:%M %p"), price=prices)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("orders")
    as_typed(orders(500, 0)).to_csv(folder / "a.csv", index=False)
    orders(500, 1).to_parquet(folder / "b.parquet")
    return fedlnl.train(
        config=draft(folder, folder / "a.csv", folder / "b.parquet"), out=folder / "run", progress=False
    )


def test_the_model_learns_from_the_calendar(run):
    new = orders(400, 2)
    predicted = fedlnl.load(run).predict(new)["predicted_label"].str.lower() == "true"
    assert (predicted == new["label"]).mean() > 0.9


def test_one_row_is_read_as_training_read_its_files(tmp_path, run):
    (tmp_path / "one.csv").write_text('placed,price,shop\n01/07/23 02:00 PM,"$1,200",Éire\n', encoding="utf-8")
    meant = pd.DataFrame({"placed": [pd.Timestamp("2023-01-07 14:00")], "price": 1200, "shop": "Éire"})
    model = fedlnl.load(run)
    assert model.predict(tmp_path / "one.csv")["confidence"].tolist() == model.predict(meant)["confidence"].tolist()


def test_the_export_agrees_with_predict(tmp_path, run):
    new = orders(40, 3).assign(shop=[" GROSSE  strasse", "e\u0301IRE ", "Eire", "N/a"] * 10)
    new.loc[:1, "placed"] = pd.NaT, pd.Timestamp("1965-12-31 23:59:59")
    export_onnx(run.folder, tmp_path / "m.onnx")
    feed = {
        "placed": (new["placed"] - pd.Timestamp(0)).dt.total_seconds().to_numpy(),
        "price": new["price"].to_numpy(np.float32),
        "shop": new["shop"].to_numpy(object),
    }
    (found,) = onnxruntime.InferenceSession(tmp_path / "m.onnx").run(["probabilities"], feed)
    np.testing.assert_allclose(found, fedlnl.load(run).predict(new, probabilities=True).iloc[:, 3:], atol=1e-4)
