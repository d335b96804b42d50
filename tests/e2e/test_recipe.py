"""trajkit train, for a few steps."""

import numpy as np
import pytest
import torch
from safetensors import safe_open

from harness import STARTER as STARTER_FILE
from harness import Daemon, as_expected, assert_exact, stream, trajkit
from trajd.data.files import InputError
from trajd.data.tracks import Tracks
from trajd.qcnet.polygons import Polygons
from trajd.simulator.simulation import simulate
from trajd.starter import recipe
from trajd.starter.batches import make_batch
from trajd.starter.loss import batch_loss
from trajd.starter.network import STARTER, TrainingNetwork
from trajd.training.soap import Soap

pytestmark = pytest.mark.torch


def test_an_interrupted_run_ends_as_an_unbroken_one(tmp_path, monkeypatch, junction):
    monkeypatch.setattr(recipe, "ROUND_STEPS", 2)
    model = recipe.train(tmp_path / "unbroken", tmp_path / "unbroken.resume", seed=1, steps=4)
    steps = []

    def interrupt_once(*arguments):
        steps.append(round(4 * arguments[-1]))
        if len(steps) == 4:
            raise KeyboardInterrupt
        return batch_loss(*arguments)

    monkeypatch.setattr(recipe, "batch_loss", interrupt_once)
    with pytest.raises(KeyboardInterrupt):
        recipe.train(tmp_path / "resumed", tmp_path / "resume", seed=1, steps=4)
    recipe.train(tmp_path / "resumed", tmp_path / "resume", seed=1, steps=4)
    assert steps == [0, 1, 2, 3, 2, 3]
    assert (tmp_path / "resumed").read_bytes() == (tmp_path / "unbroken").read_bytes()
    with pytest.raises(InputError, match="is from a run with"):
        recipe.train(tmp_path / "other", tmp_path / "resume", seed=2, steps=4)

    with Daemon(tmp_path / "resumed") as daemon:  # What is exported computes what was trained.
        trained = model.network.forecast(Polygons.of(junction.map), Tracks.of(junction.states, 10**8, 50))
        assert_exact(as_expected(stream(daemon, junction, [49])[49]), trained)


def test_it_learns():
    torch.manual_seed(0)
    rng, model = np.random.default_rng(0), TrainingNetwork()
    batch, optimiser, losses = make_batch(STARTER, [simulate(rng)], 10, 0.0, rng), Soap(model.parameters()), []
    for _ in range(15):
        losses.append(batch_loss(model(batch.graph), batch, 0.2))
        losses[-1].backward()
        optimiser.step(1e-3, 10.0)
    assert losses[-1] < 0.7 * losses[0]


def test_the_command(tmp_path):
    done = trajkit("train", "-o", tmp_path / "model", "--steps", 1, "--validation-scenes", 1)
    assert "constant velocity" in done.stdout and (tmp_path / "model.resume").exists()
    for path in (tmp_path / "model", STARTER_FILE):
        assert safe_open(path, "numpy").metadata()["max_speed_mps"] == "25"
    with Daemon(tmp_path / "model") as daemon, daemon.client() as client:
        assert "not for driving" in client.info.model.notice
    (tmp_path / "model.resume").write_text("something else")
    with pytest.raises(InputError, match="not a checkpoint"):
        recipe.train(tmp_path / "model", tmp_path / "model.resume", seed=0, steps=1)
