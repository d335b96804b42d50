"""The model that ships, through the daemon."""

import json

import numpy as np
import pytest

from harness import STARTER, Daemon, stream, trajkit
from trajd.geometry import length, resample

APPROACHES = {"left-turn": 302, "right-turn": 202}  # the lanes on which they reach the junction


@pytest.fixture(scope="module")
def forecasts(starter, junction):
    return stream(starter, junction, range(10, 110))


def modes_of(forecasts, name, step):
    row = forecasts[step].ids.index(name)
    return forecasts[step].position[row], forecasts[step].probability[row], forecasts[step].origin[row]


def test_it_is_the_default_and_says_what_it_is(starter):
    with starter.client() as client:
        assert client.info.model.name == "starter" and "not for driving" in client.info.model.notice
    assert STARTER.stat().st_size < 4_000_000


def test_the_parked_car_stays_parked(forecasts):
    for step in forecasts:
        position, _, origin = modes_of(forecasts, "parked", step)
        assert length(position - origin).max() < 0.5, step


@pytest.mark.parametrize("step", [49, 60, 70, 76])
@pytest.mark.parametrize("name", ["left-turn", "right-turn"])
def test_the_turning_cars_modes_follow_the_lanes(forecasts, junction, name, step):
    lanes = {lane.id: lane for lane in junction.map.lanes}
    open_to_it = [APPROACHES[name]]
    for each in open_to_it:  # It grows as it is walked, and holds no oncoming lane.
        open_to_it += lanes[each].successors
    centres = np.concatenate([resample(lanes[each].centerline, 200) for each in open_to_it])
    position, probability, _ = modes_of(forecasts, name, step)
    aside_m = length(position[:, :, None] - centres).min(axis=-1)
    assert probability @ aside_m.mean(axis=1) < 1.0 and aside_m[0].max() < 1.75  # half a lane


@pytest.mark.parametrize("name", ["left-turn", "right-turn"])
def test_a_turn_that_has_begun_is_forecast(forecasts, junction, name):
    track = junction.states[junction.states.ids == name]
    position, _, _ = modes_of(forecasts, name, 70)
    assert length(position[0] - track.position[-1]).min() < 2


def test_on_real_scenes(av2, starter):
    exact = json.loads(trajkit("eval", av2, "--connect", starter.address, "--json").stdout)["scored"]
    with Daemon(None, "precision=fast") as daemon:
        fast = json.loads(trajkit("eval", av2, "--connect", daemon.address, "--json").stdout)["scored"]
    assert exact["minFDE6"] <= 0.5 * exact["fan"]["minFDE6"]
    assert exact["minFDE1"] < exact["constant_velocity"]["minFDE1"]
    assert abs(fast["minFDE6"] - exact["minFDE6"]) < 0.01
