"""Text between real processes: the encoder travels in the bundles, and every site must hold the same."""

import shutil

import pytest
import safetensors.torch
import torch
from deployment import Deployment
from support import model_bytes, train_sites
from texts import save_encoder, ticket_sites

import fedlnl

ROUNDS = "federation.rounds=2", "federation.min_replies=2"


def drafted(folder, frozen):
    config, (path,) = ticket_sites(folder), save_encoder(folder / "encoder")
    own = f"frozen: {frozen}\n  path: {path.partition('=')[2]}"
    config.write_text(config.read_text().replace("frozen: true", own).replace("method: auto", "method: fedlnl_plus"))
    return config


@pytest.mark.parametrize("frozen", [True, pytest.param(False, marks=pytest.mark.slow)])
def test_sites_train_with_the_bundles_encoder_and_one_with_other_weights_is_refused(tmp_path, frozen):
    with Deployment(tmp_path, config=drafted(tmp_path, frozen)) as federation:
        rehearsal = federation.rehearsal(*ROUNDS)
        shutil.rmtree(tmp_path / "encoder")
        server, north = federation.server(*ROUNDS, "federation.train_alone=false"), federation.site("north")
        if frozen:
            whole = (path := federation.bundles / "south/backbone.safetensors").read_bytes()
            weights = safetensors.torch.load(whole)
            noise = {name: torch.randn_like(each) for name, each in weights.items() if each.is_floating_point()}
            safetensors.torch.save_file(weights | noise, path)
            assert "its encoder's weights differ from the server's" in federation.site("south").exits(1)
            path.write_bytes(whole)
        for process in (federation.site("south"), north, server):
            process.exits()
    assert {model_bytes(tmp_path / name) for name in ("run", "north", "south")} == {model_bytes(rehearsal)}
    assert len(fedlnl.load(tmp_path / "south").predict(["refund my invoice"])) == 1


@pytest.mark.slow
@pytest.mark.parametrize("runtime", ["local", "processes", "simulation"])
@pytest.mark.parametrize("frozen", [True, False])
def test_every_runtime_writes_the_same_model(tmp_path, runtime, frozen):
    config = drafted(tmp_path, frozen)
    reference = train_sites(config, tmp_path / "reference", *ROUNDS)
    words = *ROUNDS, f"runtime={runtime}", "threads=1", "device=cpu", "precision=fp32", "federation.train_alone=false"
    run = fedlnl.train(*words, config=config, out=tmp_path / "run", progress=False)
    assert model_bytes(run.folder) == model_bytes(reference.folder)
