"""trajkit verify."""

import json
import re
from dataclasses import replace
from functools import cache, partial

import numpy as np
import pytest

from harness import FIXTURES, JUNCTION, STARTER, Daemon, trajkit
from trajd import Client
from trajd.data.files import InputError
from trajd.data.model_file import read_model, write_model
from trajd.data.recording import scene_requests, write_recording
from trajd.kit.agreement import across_the_wrap
from trajd.kit.verify import choose_scene, verify
from trajd.kit.verify_report import report_json, report_text
from trajd.qcnet.network import QCNet

pytestmark = pytest.mark.torch

ODD = FIXTURES / "odd.safetensors"
load = cache(QCNet.load)


@pytest.fixture(scope="module")
def daemon():
    with Daemon(ODD, "max_sessions=2") as daemon:
        yield daemon


def verified(connect, model=ODD, scene=None, frame=None):
    network = load(model)
    return verify(network, model, choose_scene(network, scene, frame), connect)


def test_a_private_daemon_and_the_built_in_scene():
    report = json.loads(trajkit("verify", STARTER, "--json").stdout)
    position = report["distances"]["position_m"]
    assert report["passed"] and report["verdict"] == "rounding" and report["scene"]["agents"] == 14
    assert 0 < position["daemon"]["mean"] < position["daemon"]["worst"] <= position["allowed"]["worst"]
    assert 0 < position["float32"]["mean"] < 1e-4


def test_another_model_is_noticed(daemon):
    done = trajkit("verify", STARTER, "--connect", daemon.address, status=1)
    assert 'FAILED: the daemon serves another model: "formula-odd"' in done.stdout and "not verified" in done.stderr


def test_fast_is_held_to_its_own_bounds():
    with Daemon(ODD, "precision=fast", "max_sessions=1") as fast:
        result = verified(fast.client)
    assert result.passed and result.verdict == "fast_rounding" and "precision = fast" in report_text(result)


def test_the_neighbour_cap_and_the_limits_hold_on_both_sides():
    with Daemon(ODD, "max_neighbours=3", "max_agents=9", "max_forecasts=5", "max_lanes=20") as small:
        result = verified(small.client)
    assert result.verdict == "rounding" and len(result.ids) == 5 and 18 < result.polygons <= 20
    assert "9 of the scene's 15 tracks" in result.notes[0]


def test_a_scenario_and_a_live_recording(daemon, junction, tmp_path):
    assert verified(daemon.client, scene=JUNCTION).verdict == "rounding"
    states = junction.states[junction.timestamps_ns % 200_000_000 == 0]
    states.has_heading[:] = states.has_velocity[:] = False
    states.position[(states.ids == "AV") & (states.timestamps_ns < 55 * 10**8)] += 100  # a jump
    scene = replace(junction, states=states, frames=junction.frames[::2])
    write_recording(tmp_path / "live.rec", scene_requests(scene, max_gap_ns=None))
    result = verified(daemon.client, scene=tmp_path / "live.rec", frame=60)
    assert result.verdict == "rounding" and "AV" in result.ids
    with pytest.raises(InputError, match="has no frame 61"):
        verified(daemon.client, scene=tmp_path / "live.rec", frame=61)


class Disguised(Client):
    """Makes a daemon wrong: it claims another hash, or `change` alters its forecasts."""

    def __init__(self, address, model_hash=None, change=None, **options):
        super().__init__(address, **options)
        self.change, self.info.model.hash = change, model_hash or self.info.model.hash

    def status(self):
        status = super().status()
        status.model.hash = self.info.model.hash
        return status

    def predict(self, frame):
        forecast = super().predict(frame)
        if self.change and forecast.ids:
            self.change(forecast)
        return forecast


@pytest.mark.parametrize("fault", ["a bias", "a radius"])
def test_a_daemon_that_computes_something_else_fails(daemon, tmp_path, fault):
    hyper, tensors = read_model(ODD)
    if fault == "a bias":
        tensors["encoder.agent_encoder.a2a_attn_layers.0.to_v.bias"][0] += 0.01
    else:
        hyper = replace(hyper, pl2m_radius=hyper.pl2m_radius - 1)
    write_model(tmp_path / "other", hyper, tensors, "other")
    model_hash = verified(daemon.client, tmp_path / "other").model_hash
    result = verified(partial(Disguised, daemon.address, model_hash), tmp_path / "other")
    assert result.verdict == "differs" and "position differs by more than rounding" in result.reason


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda forecast: np.add.at(forecast.position, (1, 2, -1, 0), 0.002), "position differs .* agent car"),
        (lambda forecast: np.put(forecast.scale, 7, np.nan), "scale differs"),
        (lambda forecast: np.add.at(forecast.probability, (0, 0), 0.001), "probability differs"),
        (lambda forecast: np.add.at(forecast.heading, (0, 0, 0), 0.01), "heading differs"),
        (lambda forecast: np.copyto(forecast.position, forecast.position[:, ::-1].copy()), "position differs"),
        (lambda forecast: forecast.mode_index.fill(0), "modes or points are not the model's"),
        (lambda forecast: forecast.ids.remove("car"), "car got no forecast"),
    ],
)
def test_one_wrong_value_fails(daemon, change, words):
    result = verified(partial(Disguised, daemon.address, change=change))
    assert re.search(words, result.reason)
    assert '"passed": false' in json.dumps(report_json(result), allow_nan=False) and "FAILED" in report_text(result)


def test_a_heading_on_the_wrap_excuses_few_agents():
    truth = {"offset": np.zeros((8, 1, 1, 2))}

    def excused(off, on_the_wrap):
        found = {"offset": truth["offset"] + np.isin(range(8), off)[:, None, None, None]}
        return np.flatnonzero(across_the_wrap(found, truth, 1.0 - np.isin(range(8), on_the_wrap), "exact")).tolist()

    assert excused([1, 2], [2, 3]) == [2] and excused([1, 2, 3], [1, 2, 3]) == []


def test_trained_weights_are_as_close_as_float32(av2):
    with Daemon(av2 / "trained.safetensors", "max_sessions=1") as trained:
        position = verified(trained.client, av2 / "trained.safetensors", JUNCTION).agreements["position"]
    assert position.daemon.worst < 0.04e-3 and position.daemon.mean < 1.5 * position.float32.mean
