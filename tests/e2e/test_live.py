"""Right input gives a sensible forecast from the starter model, where a benchmark's rules would not."""

from collections import Counter

import numpy as np
import pytest

from harness import ROOT, frames_of, trajkit
from trajd import Frame, States
from trajd import trajd_pb2 as pb
from trajd.data.argoverse import read_scenario
from trajd.data.recording import read_recording
from trajd.names import WARNING_CODES

CASES = ROOT / "tests/fixtures/cases"
MISTAKES = {name for name, code in WARNING_CODES.numbers.items() if code >= pb.WARNING_CODE_VELOCITY_MISMATCH}


@pytest.fixture
def replay(starter, tmp_path):
    def forecasts_of(case, tracks="tracks.csv", lanes="lanes.csv", *options):
        with_map = ["--map", CASES / case / lanes] if (CASES / case / lanes).exists() else []
        trajkit("import", CASES / case / tracks, *with_map, *options, "-o", tmp_path / "case.rec")
        hello, *requests = read_recording(tmp_path / "case.rec")
        with starter.client(max_gap_ns=hello.hello.max_gap_ns) as client:
            return [client.predict(each.frame) for each in requests]

    return forecasts_of


def miss_m(forecast, name, end):
    """How far the likeliest mode ends from there."""
    return np.linalg.norm(forecast.position[forecast.ids.index(name), 0, -1] - end)


def test_a_track_is_forecast_from_its_own_motion_in_its_first_frame(replay):
    first = replay("first-frame")[0]
    assert miss_m(first, "cone", (0, 0)) < 0.5 and miss_m(first, "fast", (300, 0)) < 15
    assert not first.warnings and first.history_steps.tolist() == [1, 1]


def test_a_flip_at_speed_does_not_turn_the_forecast_round(replay):
    last = replay("flip-20mps")[-1]
    assert miss_m(last, "car", (178, 0)) < 10 and abs(last.origin_heading[0]) < 1e-3
    assert [each.code for each in last.warnings] == ["heading_flipped"]


def test_a_long_lane_is_followed(replay):
    whole, in_pieces = (replay("long-lane", "tracks.csv", lanes)[-1] for lanes in ("lanes.csv", "lanes-cut.csv"))
    assert whole.position[0, 0, -1, 1] > 8 and miss_m(whole, "car", in_pieces.position[0, 0, -1]) < 10


def test_a_parked_car_stays_at_one_frame_a_second(replay):
    forecasts = replay("one-hertz", "with-velocity.csv", "lanes.csv", "--time-unit", "s")
    assert all(miss_m(each, "parked", (0, 0)) < 0.5 for each in forecasts)
    assert [each.code for each in forecasts[1].warnings] == ["frames_too_far_apart"]


def test_a_car_on_a_motorway_keeps_its_speed(replay):
    last = replay("motorway-35")[-1]
    assert np.linalg.norm(last.position[0, :, -1] - (311.5, 0), axis=1).min() < 3
    assert miss_m(last, "car", (311.5, 0)) < 10 and not last.warnings


def test_a_car_may_stop_behind_a_stopped_one(replay):
    last = replay("stopped-car-ahead")[-1]
    modes = last.position[last.ids.index("car")]
    speed = np.linalg.norm(modes[:, -1] - modes[:, -2], axis=1) / 0.1
    assert ((modes[:, :, 0].max(axis=1) <= 54) & (speed < 1.5)).any()


def test_a_car_stays_on_a_ring_without_exits(replay):
    last = replay("roundabout")[-1]
    assert np.abs(np.linalg.norm(last.position[0, 0], axis=1) - 15).max() < 1.75
    assert miss_m(last, "car", (-13.7, -6.1)) < 3


def test_a_car_may_creep_on(replay):
    last = replay("creeping")[-1]
    is_near = np.linalg.norm(last.position[0, :, -1] - (3.56, 0), axis=1) < 0.6
    assert last.probability[0, is_near].sum() > 0.2


@pytest.mark.parametrize(
    ("case", "named"),
    [
        ("velocity-body-frame", {("velocity_mismatch", "car"): "body's frame"}),
        ("velocity-zero", {("velocity_mismatch", "car"): "zeros"}),
        ("heading-absent-zero", {("heading_mismatch", name): "zeros" for name in ("walker", "rider")}),
        ("map-elsewhere", {("no_lane_in_reach", None): "(500000, 5300000)"}),
    ],
)
@pytest.mark.slow
def test_a_mistake_in_a_file_is_named_by_the_daemon_too(replay, case, named):
    found = {(each.code, each.agent_id): each.message for forecast in replay(case) for each in forecast.warnings}
    assert found.keys() == named.keys() and all(words in found[key] for key, words in named.items()), found


@pytest.mark.parametrize("rate_hz", [2, 10, 30])
def test_noisy_positions_are_enough(starter, rate_hz):
    rng, misses = np.random.default_rng(rate_hz), []
    with starter.client() as client:
        for tick in range(5 * rate_hz):
            t = tick / rate_hz
            position = np.array([[0, 10 * t], [300 - 1.4 * t, 0], [0, -300]])
            states = States(
                ["car", "walker", "parked"],
                position + rng.normal(0, 0.05, (3, 2)),
                types=["vehicle", "pedestrian", "vehicle"],
            )
            forecast = client.predict(Frame(round(t * 1e9), states))
            if t >= 1:
                ends = position + np.array([[0, 60], [-8.4, 0], [0, 0]])
                misses.append([miss_m(forecast, name, end) for name, end in zip(states.ids, ends, strict=True)])
                assert not forecast.warnings
    # Without a map, the starter now and then takes noise for a walker who stops.
    assert (np.percentile(misses, 80, axis=0) < [10, 5, 0.5]).all() and (np.max(misses, axis=0) < [20, 10, 0.5]).all()


@pytest.mark.slow
def test_real_scenes_replayed_live(starter, av2):
    """Tracks that are born standing stay where they are, and clean traffic gets few warnings."""
    born_standing, driven_off, agent_frames, warnings = 0, 0, 0, Counter()
    for folder in sorted(each.parent for each in av2.glob("*/scenario_*.parquet")):
        seen = set()
        with starter.client() as client:
            for frame in frames_of(read_scenario(folder)):
                forecast = client.predict(frame)
                assert forecast.ids == sorted(agent.id for agent in frame.agents)
                agent_frames += len(forecast.ids)
                for each in forecast.warnings:  # One about the whole frame touches all of its agents.
                    warnings[each.code] += 1 if each.agent_id else len(forecast.ids)
                for agent in frame.agents:
                    state = agent.states[0]
                    if frame.id > 0 and agent.id not in seen and np.hypot(state.velocity_x, state.velocity_y) < 0.5:
                        born_standing += 1
                        driven_off += miss_m(forecast, agent.id, (state.x, state.y)) > 10
                    seen.add(agent.id)
    print(f"\n{driven_off} of {born_standing} driven off; in {agent_frames} agent-frames: {dict(warnings)}")
    assert born_standing > 0 and driven_off <= born_standing * 10 / 260
    assert sum(warnings[code] for code in MISTAKES) < 0.005 * agent_frames
