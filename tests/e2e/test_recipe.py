"""trajkit train without --data, for a few steps."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors import safe_open

from harness import STARTER as STARTER_FILE
from harness import Daemon, as_expected, assert_exact, stream, trajkit
from trajd.data.files import InputError
from trajd.data.model_file import read_model
from trajd.data.tracks import Tracks
from trajd.geometry import length
from trajd.qcnet.layers import Fourier
from trajd.qcnet.polygons import Polygons
from trajd.simulator.layouts import draw_layout
from trajd.simulator.motion import NOW, STEP_S
from trajd.simulator.scenes import draw_scenes
from trajd.simulator.simulation import simulate
from trajd.simulator.windows import obstruct
from trajd.starter import recipe
from trajd.starter.batches import make_batch
from trajd.starter.loss import batch_loss
from trajd.starter.network import STARTER, TrainingNetwork
from trajd.training.soap import Soap

pytestmark = pytest.mark.torch

CPU = torch.device("cpu")
KINDS = ("town", "roundabout", "motorway", "winding road", "circuit")


@pytest.fixture(scope="module")
def sites():
    seeds = {draw_layout(np.random.default_rng(seed)).kind: seed for seed in reversed(range(100))}
    return {kind: simulate(np.random.default_rng(seeds[kind])) for kind in KINDS}


@pytest.mark.parametrize("kind", KINDS)
def test_simulated_vehicles_move_smoothly_along_the_lanes(sites, kind):
    motion, _ = draw_scenes(sites[kind], 60, True, np.random.default_rng(0))
    poses = motion.poses[motion.has_future & (motion.lane >= 0), NOW:]
    moves = np.diff(poses[..., :2], axis=1)
    assert length(moves.sum(axis=1)).max() > 15
    sideways = moves[..., 1] * np.cos(poses[:, 1:, 2]) - moves[..., 0] * np.sin(poses[:, 1:, 2])
    assert np.abs(sideways).max() / STEP_S < 2
    assert length(poses[:, -1, None, :2] - sites[kind].lane_points[:, :2]).min(axis=1).max() < 4


def test_a_driver_stops_short_of_a_car_in_the_way(sites):
    rng = np.random.default_rng(0)
    braking, standing = obstruct(draw_scenes(sites["winding road"], 60, False, rng)[0], rng)
    gap_m = length(braking.poses[..., :2] - standing.poses[..., :2])
    assert len(gap_m) == 2 and (gap_m > 5).all() and (gap_m[:, -1] < 0.6 * gap_m[:, 0]).all()


def test_an_interrupted_run_ends_as_an_unbroken_one(tmp_path, monkeypatch, junction, sites):
    monkeypatch.setattr(recipe, "SAVE_STEPS", 2)
    monkeypatch.setattr(recipe, "simulate_sites", lambda *_: list(sites.values()))
    model = recipe.train(tmp_path / "unbroken", tmp_path / "unbroken.resume", 1, 4, CPU)
    steps, take_step = [], Soap.step

    def interrupt_once(optimiser, *arguments, **options):
        steps.append(optimiser.state["steps"])
        if len(steps) == 4:
            raise KeyboardInterrupt
        take_step(optimiser, *arguments, **options)

    monkeypatch.setattr(Soap, "step", interrupt_once)
    with pytest.raises(KeyboardInterrupt):
        recipe.train(tmp_path / "resumed", tmp_path / "resume", 1, 4, CPU)
    recipe.train(tmp_path / "resumed", tmp_path / "resume", 1, 4, CPU)
    assert steps == [0, 1, 2, 3, 2, 3]
    assert (tmp_path / "resumed").read_bytes() == (tmp_path / "unbroken").read_bytes()
    with pytest.raises(InputError, match="is from a run with seed 1, not 2"):
        recipe.train(tmp_path / "other", tmp_path / "resume", 2, 4, CPU)

    with Daemon(tmp_path / "resumed") as daemon:  # What is exported computes what was trained.
        trained = model.network.forecast(Polygons.of(junction.map), Tracks.of(junction.states, 10**8, 50))
        assert_exact(as_expected(stream(daemon, junction, [49])[49]), trained)


def test_it_learns(sites):
    torch.manual_seed(0)
    model, batch = TrainingNetwork(), make_batch(STARTER, [sites["town"]], 10, [True], True, np.random.default_rng(0))
    optimiser, losses = Soap(model.parameters()), []
    for _ in range(15):
        losses.append(batch_loss(model(batch.graph), batch, 0.2))
        losses[-1].backward()
        optimiser.step(1e-3, 10.0)
    assert losses[-1] < 0.7 * losses[0]


def test_a_table_gives_the_embedding_and_its_gradients():
    torch.manual_seed(0)
    fourier, values = TrainingNetwork().network.decoder.r_pl2m_emb, torch.rand(2000, 3) * torch.tensor([60, 3, -3])
    weight, weights = fourier.mlps[0][3].weight, torch.randn(2000, STARTER.hidden_dim)
    tabled, plain = fourier(values), Fourier.forward(fourier, values)
    assert 0 < (tabled - plain).norm() < 0.01 * plain.norm()
    tabled, plain = (torch.autograd.grad((each * weights).sum(), weight)[0] for each in (tabled, plain))
    assert (tabled - plain).norm() < 0.1 * plain.norm()


def test_the_command(tmp_path):
    done = trajkit("train", "-o", tmp_path / "model", "--steps", 1, "--validation-scenes", 1)
    assert "constant velocity" in done.stdout and (tmp_path / "model.resume").exists()
    assert "Traceback" not in done.stderr
    for path in (tmp_path / "model", STARTER_FILE):
        assert safe_open(path, "numpy").metadata()["max_speed_mps"] == "40"
        assert read_model(path)[0] == STARTER
    with Daemon(tmp_path / "model") as daemon, daemon.client() as client:
        assert "not for driving" in client.info.model.notice


def test_ctrl_c_ends_the_simulation_quietly(tmp_path):
    command = [Path(sys.executable).with_name("trajkit"), "train", "-o", tmp_path / "model"]
    options = {"env": os.environ | {"TMPDIR": str(tmp_path)}, "stderr": subprocess.PIPE, "start_new_session": True}
    with subprocess.Popen(command, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL), **options) as run:
        sites = set()
        while run.poll() is None and len(sites) < 3:
            sites |= set(tmp_path.glob("trajkit-*"))
            time.sleep(0.02)
        os.killpg(run.pid, signal.SIGINT)
        assert b"Traceback" not in run.communicate()[1] and run.returncode == 128 + signal.SIGINT
    assert not any(tmp_path.glob("trajkit-*"))


def test_another_file_in_the_resume_files_place_is_left_as_it_is(tmp_path):
    torch.save({"recipe": {"version": 1, "seed": 0, "steps": 1}, "student": {}, "optimiser": {}}, tmp_path / "earlier")
    (tmp_path / "other").write_text("something else")
    for name, words in (("earlier", "another recipe"), ("other", "not a checkpoint")):
        before = (tmp_path / name).read_bytes()
        with pytest.raises(InputError, match=words):
            recipe.train(tmp_path / "model", tmp_path / name, 0, 1, CPU)
        assert (tmp_path / name).read_bytes() == before
