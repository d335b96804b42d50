"""Training sees what the daemon's model sees."""

import numpy as np
import pytest

from harness import FIXTURES, Daemon, as_expected, assert_exact, frames_of
from trajd import trajd_pb2 as pb
from trajd.data.model_input import ModelInput
from trajd.qcnet.network import QCNet
from trajd.qcnet.polygons import Polygons

pytestmark = pytest.mark.torch


def messy_frames(junction, complete):
    """Jitter, dropped frames and states, late agents, births, flips, a jump, absent values and a long lane."""
    rng = np.random.default_rng(0)
    frames = [frame for frame in frames_of(junction)[:45] if frame.id % 7 != 3]
    lane = frames[0].map.lanes.add(id=999_999)
    start = frames[0].agents[0].states[0]
    lane.centerline.x[:], lane.centerline.y[:] = [start.x - 90, start.x + 70], [start.y + 3, start.y + 9]
    names = sorted({agent.id for frame in frames for agent in frame.agents})
    for frame in frames:
        frame.timestamp_ns += int(rng.integers(-20, 20)) * 10**6
        kept = [agent for agent in frame.agents if rng.random() > 0.1 and (agent.id != names[0] or frame.id > 40)]
        for agent in kept:
            kind, state = names.index(agent.id) % 6, agent.states[0]
            state.timestamp_ns = frame.timestamp_ns - (90 * 10**6 if kind == 1 else 0)
            state.heading += np.pi * (kind == 2 and frame.id % 9 == 0)
            state.x += 30 * (kind == 3 and frame.id > 38)
            for name in () if complete else {4: ("heading",), 5: ("velocity_x", "velocity_y")}.get(kind, ()):
                state.ClearField(name)
        yield pb.Frame(
            id=frame.id, timestamp_ns=frame.timestamp_ns, agents=kept, map=frame.map if frame.id == 0 else None
        )


@pytest.mark.parametrize("kind", ["live", "verbatim"])
def test_forecasts_of_messy_input_are_the_daemons(junction, kind):
    network = QCNet.load(FIXTURES / "odd.safetensors")
    hello = pb.Hello(input=pb.InputKind.Value(f"INPUT_KIND_{kind.upper()}"))
    step_ns = round(network.hyper.step_seconds * 1e9)
    with (
        Daemon("odd") as daemon,
        daemon.client(input=kind) as client,
        ModelInput(hello, step_ns, network.hyper.window_steps) as seen,
    ):
        for frame in messy_frames(junction, complete=kind == "verbatim"):
            forecast = client.predict(frame)
            assert seen.take(pb.Request(frame=frame))
            if frame.id in (0, 1, 27, 41, 44):
                window, polygons = seen.window(), Polygons.of_built(seen.map())
                ids, arrays = network.forecast(polygons, window.tracks)
                asked = window.is_forecast[window.tracks.present[:, -1]]
                expected = np.array(ids)[asked].tolist(), {name: each[asked] for name, each in arrays.items()}
                assert_exact(as_expected(forecast), expected)
        assert len(set(window.tracks.ids)) < len(window.tracks.ids)  # the jump
        assert window.is_carried.any() == (kind == "live")
        assert not seen.take(pb.Request(frame=pb.Frame())) and "timestamp_ns" in seen.warnings()[-1][2]
