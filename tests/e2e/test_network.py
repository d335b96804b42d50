"""The PyTorch network against the authors' numbers, and then as the judge of the daemon on other models."""

import json
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch

from harness import FIXTURES, JUNCTION, STARTER, Daemon, as_expected, assert_exact, read_expected, run, stream
from trajd import Map
from trajd.data.files import InputError
from trajd.data.tracks import Tracks
from trajd.geometry import rotate
from trajd.kit.formula import ODD, write_formula_model
from trajd.peer import cached_decoder, read_window, usable_device
from trajd.qcnet.graph import Edges, build_graph
from trajd.qcnet.network import QCNet
from trajd.qcnet.polygons import Polygons
from trajd.qcnet.tuning import use_onednn

pytestmark = pytest.mark.torch

STEP_NS = 100_000_000


def forecast(network, scene, step, **options):
    return network.forecast(Polygons.of(scene.map), Tracks.of(scene.states, STEP_NS, step + 1), **options)


def assert_daemon_agrees(model, scene, steps, max_neighbours=300):
    """The judge runs in float64. In float32 its own rounding can take up the whole tolerance with trained weights."""
    network = QCNet.load(model).double()
    with Daemon(model, f"max_neighbours={max_neighbours}") as daemon:
        for step, found in stream(daemon, scene, steps).items():
            assert_exact(as_expected(found), forecast(network, scene, step, max_neighbours=max_neighbours))


def random_hyper(rng):
    def whole(least, most):
        return int(rng.integers(least, most + 1))

    repeats = whole(1, 4)
    return replace(
        ODD,
        hidden_dim=whole(12, 80),
        num_heads=whole(1, 9),
        head_dim=whole(1, 20),
        num_freq_bands=whole(1, 24),
        num_map_layers=whole(1, 2),
        num_agent_layers=whole(1, 3),
        num_dec_layers=whole(1, 3),
        num_modes=whole(1, 9),
        num_recurrent_steps=repeats,
        num_future_steps=repeats * whole(1, 12),
        time_span=whole(1, 12),
        num_t2m_steps=whole(1, 15),
        output_head=bool(whole(0, 1)),
        **{f"{name}_radius": float(rng.uniform(3, 90)) for name in ("pl2pl", "pl2a", "a2a", "pl2m", "a2m")},
    )


@pytest.mark.parametrize("model", ["odd", "standard"])
def test_the_network_gives_the_authors_numbers(junction, model):
    network = QCNet.load(FIXTURES / f"{model}.safetensors")
    for step, expected in read_expected(JUNCTION / f"expected-{model}.safetensors").items():
        assert_exact(forecast(network, junction, step), expected)


@pytest.mark.parametrize("seed", range(12))
def test_the_daemon_on_random_hyper_parameters(tmp_path, junction, seed):
    rng = np.random.default_rng(seed)
    write_formula_model(tmp_path / "model", random_hyper(rng), "random")
    assert_daemon_agrees(tmp_path / "model", junction, [0, 49, int(rng.integers(1, 110))])


def test_the_daemon_on_trained_weights(junction):
    assert_daemon_agrees(STARTER, junction, [0, 49, 75])


def test_the_daemon_at_the_neighbour_cap(junction):
    assert_daemon_agrees(FIXTURES / "odd.safetensors", junction, [49], max_neighbours=3)


@pytest.mark.parametrize("missing", [["centerline"], ["left_boundary", "right_boundary"], None])
def test_the_daemon_on_incomplete_maps(junction, missing):
    lanes = [replace(lane, **dict.fromkeys(missing or [])) for lane in junction.map.lanes]
    scene = replace(junction, map=Map(lanes, junction.map.crosswalks) if missing else Map())
    assert_daemon_agrees(FIXTURES / "odd.safetensors", scene, [49])


def test_the_peer_computes_the_right_thing():
    network = QCNet.load(FIXTURES / "odd.safetensors")
    use_onednn(network)
    lane_map, tracks = read_window(FIXTURES / "junction.rec", 49, STEP_NS)
    expected = read_expected(JUNCTION / "expected-odd.safetensors")[49]
    assert_exact(network.forecast(Polygons.of(lane_map), tracks), expected)
    done = run(
        sys.executable, "-m", "trajd.peer", FIXTURES / "odd.safetensors", FIXTURES / "junction.rec", "--threads", 1
    )
    timed = json.loads(done.stdout)
    assert timed["agents"] == len(expected[0]) and timed["median_ms"] == sorted(timed["calls_ms"])[3]
    assert timed["device"] == "cpu" and 0 < timed["network_median_ms"] < timed["median_ms"]


def test_the_cached_decoder_computes_the_right_thing():
    network = QCNet.load(FIXTURES / "odd.safetensors")
    use_onednn(network)
    lane_map, tracks = read_window(FIXTURES / "junction.rec", 49, STEP_NS)
    decode = cached_decoder(network, Polygons.of(lane_map), tracks)
    del network.encoder
    with torch.inference_mode():
        modes = decode()
    now = tracks.present[:, -1]
    found = {"offset": rotate(modes.position.numpy(), tracks.heading[now, -1, None, None])}
    ids, expected = read_expected(JUNCTION / "expected-odd.safetensors")[49]
    assert_exact((np.array(tracks.ids)[now].tolist(), found), (ids, {"offset": expected["offset"]}))


def test_the_peer_names_a_device_that_it_cannot_use():
    with pytest.raises(InputError, match="cannot use the device cuda:99"):
        usable_device("cuda:99")


def test_a_graph_moves_to_another_device_whole():
    lane_map, tracks = read_window(FIXTURES / "junction.rec", 49, STEP_NS)
    hyper = QCNet.load(FIXTURES / "odd.safetensors").hyper
    graph = build_graph(hyper, Polygons.of(lane_map), tracks, np.nonzero(tracks.present[:, -1])[0])
    parts = list(vars(graph.to(torch.device("meta"))).values())
    parts += [each for part in parts if isinstance(part, Edges) for each in vars(part).values()]
    assert {each.device.type for each in parts if isinstance(each, torch.Tensor)} == {"meta"}
