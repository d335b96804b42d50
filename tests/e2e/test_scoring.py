"""The figures of trajkit eval, on cases that are worked out by hand."""

import math
from pathlib import Path

import numpy as np
import pytest

from trajd import Lane, Map
from trajd import trajd_pb2 as pb
from trajd.data.sources import Source
from trajd.geometry import rotate, unit
from trajd.planning import AgentForecast
from trajd.scoring.comparison import interval
from trajd.scoring.lanes import LaneFollower
from trajd.scoring.report import make_report
from trajd.scoring.samples import Outcome, Plan, Subject, horizons_for, measure_jumps
from trajd.scoring.text import report_text
from trajd.scoring.truth import Track

S = 10**9
TIMES_S = np.arange(1, 61) / 10
# The case is laid out along +x, and then turned and moved, so that the world's axes are not the agent's.
TURN, START, START_NS = 2.0, np.array([456_000.0, 5_428_000.0]), 1_750_000_000 * S


def straight(name, velocities, probability, scale, step_s, after_s=0.0, x=0.0, index=(0, 1, 2)):
    """Modes at steady velocities, whose scales grow to `scale` at 6 s."""
    times_s = np.arange(1, round(6 / step_s) + 1)[:, None] * step_s
    position = START + rotate(np.array(velocities, dtype=float)[:, None] * times_s + [x, 0], TURN)
    scales = np.broadcast_to(np.array(scale) * times_s / 6, position.shape)
    origin = (START_NS + round(after_s * S), START + x * unit(TURN), TURN)
    modes = (np.array(index), np.float32(probability), position, np.zeros(position.shape[:2]), scales, None)
    return AgentForecast(name, "model", round(step_s * S), *origin, 20, *modes)


@pytest.fixture(params=[0.1, 0.4])
def report(request):
    """Three agents, each with three modes. The other model is always right.

    agent   type        seen at  truly goes  for  modes (m/s)              probabilities
    car     vehicle     10 m/s   8 m/s       6 s  10, 7.75, (8, 1)         0.5, 0.3, 0.2
    walker  pedestrian  1 m/s    1 m/s       6 s  (1, 0.25), 2, 0          0.7, 0.2, 0.1
    parked  vehicle     0 m/s    0 m/s       4 s  0, 1, 2                  0.9, 0.05, 0.05
    """
    step_s, outcome = request.param, Outcome(Plan([3 * S, 6 * S]), drives=1, replayed=1)
    agents = [
        ("car", "vehicle", 10, 8, 6, [(10, 0), (7.75, 0), (8, 1)], [0.5, 0.3, 0.2], (3, 1)),
        ("walker", "pedestrian", 1, 1, 6, [(1, 0.25), (2, 0), (0, 0)], [0.7, 0.2, 0.1], (1, 0.5)),
        ("parked", "vehicle", 0, 0, 4, [(0, 0), (1, 0), (2, 0)], [0.9, 0.05, 0.05], (1, 1)),
    ]
    later = {  # 0.4 s on, the car's second mode has taken over, and the walker's first goes straight
        "car": straight("car", [(7.75, 0)] * 3, [0.6, 0.2, 0.2], (1, 1), step_s, 0.4, 3.2, (1, 0, 2)),
        "walker": straight("walker", [(1, 0)] * 3, [0.6, 0.2, 0.2], (1, 1), step_s, 0.4, 0.4),
    }
    for name, kind, seen, speed, seconds, velocities, probability, scale in agents:
        stamps_ns = np.array([-1, 0.37, 2.5, seconds]) * S
        path = START + np.outer(stamps_ns / S * speed, unit(TURN))
        track = Track(name, START_NS + stamps_ns.astype(np.int64), path, "track_ends")
        subject = Subject((Source((Path("drive"),), "csv"), 0, name, 0), kind, 15, 15, seen * unit(TURN))
        forecast = straight(name, velocities, probability, scale, step_s)
        right = straight(name, [(speed, 0)] * 3, probability, scale, 0.1)
        samples = outcome.score(subject, track, [forecast, right], lambda: LaneFollower(Map()))
        if name in later:
            measure_jumps(samples, forecast, later[name])
    return make_report([pb.Welcome(), pb.Welcome()], outcome, 0)


def assert_has(found, **expected):
    assert {key: found[key.replace("brier_", "brier-")] for key in expected} == pytest.approx(expected, abs=1e-6)


def test_errors_by_horizon_type_and_motion(report):
    at_3, at_6 = report["horizons"]["3"], report["horizons"]["6"]
    # At 6 s the car's modes miss by 12, 1.5 and 6 m, and the walker's by 1.5, 6 and 6 m. The mean time is 3.05 s.
    assert_has(report["scored"], tracks=2, left_out=1, minFDE1=6.75, minFDE6=1.5, MR1=0.5, MR6=0)
    assert_has(at_6["scored"], minADE1=1.125 * 3.05, minADE6=0.25 * 3.05, brier_minFDE6=1.5 + (0.49 + 0.09) / 2)
    assert_has(at_6["types"]["vehicle"], tracks=1, minFDE1=12)
    assert_has(at_6["types"]["pedestrian"], tracks=1, minFDE1=1.5)
    assert_has(at_6["scored"]["constant_velocity"], minFDE1=6, minADE1=3.05)
    # At 3 s those are halved, and the parked car is scored too.
    assert_has(at_3["scored"], tracks=3, minFDE1=2.25, minFDE6=0.5, minADE6=0.5 * 1.55 / 3, MR1=1 / 3)
    assert_has(at_3["moving"], tracks=2, minFDE1=3.375)
    assert_has(at_3["standing"], tracks=1, minFDE1=0, brier_minFDE6=0.01)
    assert (at_3["left_out"], at_6["left_out"]) == ({}, {"track_ends": 1})
    assert [(each["agent"], round(each["minFDE1"], 6)) for each in report["worst"]] in (
        [("car", 12), ("walker", 1.5)],
        [("walker", 1.5), ("car", 12)],  # Their minFDE6 is the same.
    )


def test_how_often_each_probability_is_right(report):
    found = report["horizons"]["6"]["calibration"]["moving"]
    bins = [(each["from"], each["modes"], each["probability"], each["best"]) for each in found["bins"]]
    assert np.allclose(bins, [(0.1, 1, 0.1, 0), (0.2, 2, 0.2, 0), (0.3, 1, 0.3, 1), (0.5, 1, 0.5, 0), (0.7, 1, 0.7, 1)])
    assert np.allclose([list(each.values()) for each in found["ranks"]], [(0.6, 0.5), (0.25, 0.5), (0.15, 0)])
    assert_has(found, likeliest_is_best=0.5, error=(0.1 + 2 * 0.2 + 0.7 + 0.5 + 0.3) / 6)
    assert_has(report["horizons"]["3"]["calibration"]["scored"], likeliest_is_best=2 / 3)


def test_what_the_scales_cover(report):
    """The intervals of 50%, 90% and 99% reach 0.69, 2.30 and 4.61 scales.

    errors in scales   best mode  likeliest  the mixture's interval that just holds the truth
    car, along         0.5        4          |-0.5 * 0.982 + 0.3 * 0.393| = 37%
    car, across        0          0          0.2 * 0.998 = 20%
    walker, along      0          0          |-0.2 * 0.998 + 0.1 * 0.998| = 10%
    walker, across     3          3          0.7 * 0.950 = 67%
    """
    coverage = report["horizons"]["6"]["calibration"]["moving"]["coverage"]
    assert {name: [tuple(each.values()) for each in shares] for name, shares in coverage.items()} == {
        "best_mode": [(0.5, 1, 0.5), (0.9, 1, 0.5), (0.99, 1, 1)],
        "likeliest_mode": [(0.5, 0.5, 0.5), (0.9, 0.5, 0.5), (0.99, 1, 1)],
        "mixture": [(0.5, 1, 0.5), (0.9, 1, 1), (0.99, 1, 1)],
    }


def test_jumps(report):
    # The car's end moves from 60 m to 3.2 + 5.6 * 7.75 = 46.6 m, and the walker's by 1.5 m sideways.
    found = report["horizons"]["6"]["jumps"]["moving"]
    assert_has(found, pairs=2, interval_s=0.4, mean=7.45, p95=1.5 + 0.95 * 11.9, over_2m=0.5, switches=0.5)
    assert_has(report["horizons"]["3"]["jumps"]["moving"], mean=(30 - 3.2 - 2.6 * 7.75 + 0.75) / 2)


def test_the_comparison_and_the_text(report):
    found = report["comparison"]["horizons"]["6"]["scored"]
    assert_has(found["minFDE1"], model=6.75, other=0, difference=6.75, interval=None)
    assert (found["resampled_by"], found["clusters"]) == ("track", 2)
    words = " ".join(report_text(report).split())
    assert "minFDE1 6.750 0.000 +6.750 too few tracks" in words and "at 6 s, moving 2 7.450 7.450" in words
    assert "best one 50.0% of the time. It claims 60.0%, and chance is 33.3%" in words


def test_the_interval_holds_the_true_difference_however_alike_a_tracks_samples_are():
    rng, tracks = np.random.default_rng(0), np.repeat(np.arange(8), 25).tolist()
    trials = rng.normal(0, 1, (8, 1000))[tracks] + rng.normal(0, 0.1, (200, 1000))  # one in each column
    low, high = interval(trials, tracks, 0)
    assert 0.92 < ((low < 0) & (high > 0)).mean() < 0.98
    assert np.array_equal([low, high], interval(trials, tracks, 0))
    assert not np.array_equal([low, high], interval(trials, tracks, 1))


@pytest.mark.parametrize(
    ("models", "expected"),
    [([(0.1, 60)], [3, 6]), ([(0.5, 16)], [3, 6, 8]), ([(0.1, 60), (0.2, 25)], [3, 5]), ([(0.05, 41)], [2])],
)
def test_horizons(models, expected):
    infos = [pb.ModelInfo(step_ns=round(step_s * S), horizon_steps=steps) for step_s, steps in models]
    assert horizons_for(infos) == [each * S for each in expected]


def fork():
    """A lane along +x to (20, 0). From there one goes straight on, and one turns left on a circle of 40 m."""
    bend = [20, 40] + 40 * unit(np.linspace(-math.pi / 2, math.pi / 2, 500))
    return LaneFollower(
        Map(
            [
                Lane(1, np.array([[-20.0, 0], [20, 0]]), successors=[3, 2, 99]),
                Lane(2, np.array([[20.0, 0], [30, 0]])),
                Lane(3, bend),
                Lane(4, np.array([[20.0, 2], [-20, 2]])),
                Lane(5, np.array([[-20.0, -9], [20, -9]]), type="bike"),
            ]
        )
    )


def test_the_lane_baseline_takes_each_route_and_keeps_its_offset():
    ends = fork().forecast("vehicle", np.array([0.0, 1]), np.array([10.0, 0.5]) / 1.00125, 0, TIMES_S)[:, -1]
    turned = [20 + 39 * math.sin(1), 39 - 39 * math.cos(1)]  # 40 m of the bend is 1 rad
    assert np.abs(ends - [[60, 0], turned, [78, 0], [42, 0], [20, 0], [69, 0]]).max() < 0.06


def test_who_follows_which_lane():
    def end(kind, x, y, speed):
        modes = fork().forecast(kind, np.array([x, y], dtype=float), np.array([speed, 0.0]), 0, TIMES_S)
        return None if modes is None else modes[0, -1].round(6).tolist()

    assert end("vehicle", 0, 1, -2) == [-12, 0] and end("cyclist", 0, -9, 2) == end("bus", 30, 0, 2) == [12, 0]
    assert end("vehicle", 0, 0, 0) == [0, 0]
    assert [end("pedestrian", 0, 0, 1), end("vehicle", 0, -9, 2), end("vehicle", 0, -2, -2)] == [None] * 3


def test_the_lane_baseline_goes_round_and_round_a_ring():
    ring = 10 * unit(np.linspace(0, 2 * math.pi, 401))
    lanes = LaneFollower(Map([Lane(1, ring[:201], successors=[2, 1]), Lane(2, ring[200:], successors=[1])]))
    modes = lanes.forecast("vehicle", np.array([0.0, 10]), np.array([-15.0, 0]), math.pi, TIMES_S)
    assert np.abs(modes[0] + [0, 10] - 10 * unit(math.pi / 2 + 1.5 * TIMES_S)).max() < 0.01
