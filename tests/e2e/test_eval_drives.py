"""trajkit eval on drives, through a real daemon."""

import json
from dataclasses import replace

import numpy as np
import pytest

from harness import FIXTURES, JUNCTION, Daemon
from importing import import_files, traffic, write_columns
from trajd import Client, Lane, Map, TrajdError
from trajd import trajd_pb2 as pb
from trajd.data.files import InputError
from trajd.data.recording import write_recording
from trajd.kit.cli import make_parser
from trajd.kit.formula import ODD, write_formula_model

S = 10**9
START_NS = 1_750_000_000 * S


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    """Its model forecasts 6 s, at little cost."""
    path = tmp_path_factory.mktemp("models") / "tiny.safetensors"
    write_formula_model(path, replace(ODD, num_agent_layers=1, num_future_steps=60), "tiny")
    with Daemon(path, "max_sessions=2", "max_lanes=64", "threads=1") as daemon:
        yield daemon


@pytest.fixture
def evaluate(capsys, tiny):
    def run(*arguments, daemon=tiny, as_json=True):
        options = ["--connect", daemon.address] if daemon else ["--set=backend=cpu", "--set=threads=1"]
        options += ["--json"] * as_json
        parsed = make_parser().parse_args(["eval", *map(str, arguments), *options])
        parsed.run(parsed)
        out, run.said = capsys.readouterr()
        return json.loads(out) if as_json else out

    return run


def agent(name, time_s, x=0.0, y=0.0, speed=10.0, acceleration=0.0, **fields):
    state = pb.State(
        x=x + speed * time_s + acceleration * time_s**2 / 2,
        y=y,
        heading=0,
        velocity_x=speed + acceleration * time_s,
        velocity_y=0,
    )
    return pb.Agent(id=name, states=[state], **{"type": pb.AGENT_TYPE_VEHICLE, **fields})


def frames(agents_at, seconds=8.0, times_s=None):
    times_s = np.arange(round(10 * seconds) + 1) / 10 if times_s is None else times_s
    return [
        pb.Frame(id=place, timestamp_ns=START_NS + round(time_s * S), agents=filter(None, agents_at(time_s)))
        for place, time_s in enumerate(times_s)
    ]


def record(path, requests, **hello):
    bodies = [each if isinstance(each, pb.Request) else pb.Request(frame=each) for each in requests]
    write_recording(path, [pb.Request(hello=pb.Hello(protocol_version=1, **hello)), *bodies])
    return path


def counts(report, horizon="6"):
    return report["horizons"][horizon]["scored"]["tracks"], report["horizons"][horizon]["left_out"]


def test_the_report_is_that_of_a_replay_that_forecasts_everyone(tmp_path, evaluate, tiny):
    source = write_columns(tmp_path / "tracks.csv", **traffic(seconds=9.7))
    imported = import_files(tmp_path, source)
    forecasts, errors, jumps = imported.forecasts(tiny), [], []
    for step in (15, 35):
        now, later = forecasts[step], forecasts[step + 1]
        truth = np.array([imported.track(name)[step + 60, 1:3] for name in now.ids])
        errors += list(np.linalg.norm(now.position[:, :, -1] - truth[:, None], axis=-1))
        jumps += list(np.linalg.norm(now.position[:, 0, -1] - later.position[:, 0, -2], axis=-1))
    report, errors = evaluate(tmp_path / "out.rec"), np.array(errors)
    at_6 = report["horizons"]["6"]
    assert (report["scored"]["tracks"], report["scored"]["distinct_tracks"]) == (12, 6)
    assert {name: each["tracks"] for name, each in at_6["types"].items()} == {
        "vehicle": 8,
        "cyclist": 2,
        "pedestrian": 2,
    }
    assert report["scored"]["minFDE1"] == pytest.approx(errors[:, 0].mean(), abs=3e-4)
    assert report["scored"]["minFDE6"] == pytest.approx(errors.min(axis=1).mean(), abs=3e-4)
    assert at_6["calibration"]["scored"]["likeliest_is_best"] == pytest.approx((errors.argmin(axis=1) == 0).mean())
    assert at_6["jumps"]["scored"]["mean"] == pytest.approx(np.mean(jumps), abs=6e-4)
    worst = sorted(errors.min(axis=1).reshape(2, 6).max(axis=0))[::-1][:5]
    assert [each["minFDE6"] for each in report["worst"]] == pytest.approx(worst, abs=3e-4)
    assert evaluate(source)["horizons"] == report["horizons"]


@pytest.mark.parametrize(("rate_hz", "jitter_s"), [(10, 0), (10, 0.02), (25, 0.003), (4, 0), (7, 0.01)])
def test_any_rate_gives_the_true_error(tmp_path, evaluate, rate_hz, jitter_s):
    """Constant velocity misses a steady acceleration of 1 m/s2 by 18 m at 6 s, and by 4.5 m at 3 s."""
    times_s = np.arange(8 * rate_hz + 1) / rate_hz + np.random.default_rng(0).uniform(0, jitter_s, 8 * rate_hz + 1)
    drive = frames(lambda t: [agent("steady", t), agent("faster", t, y=9, acceleration=1, type=5)], times_s=times_s)
    report = evaluate(record(tmp_path / "a.rec", drive, grid_origin_ns=START_NS + 1234))
    for horizon, miss_m in (("3", 4.5), ("6", 18)):
        types = report["horizons"][horizon]["types"]
        assert types["vehicle"]["constant_velocity"]["minADE1"] < 1e-6
        # The origin is up to half a step from the state, and the truth is straight between two states.
        assert types["bus"]["constant_velocity"]["minFDE1"] == pytest.approx(miss_m, abs=0.05 * int(horizon) + 0.01)
    assert report["horizons"]["6"]["jumps"]["scored"]["pairs"] == report["scored"]["tracks"] == 2


def test_every_agent_that_is_due_is_scored_or_counted(tmp_path, evaluate):
    def agents_at(t):
        spoiled, unplaced, bare = agent("spoiled", t, y=30), agent("unplaced", t, y=35), agent("bare", t, y=40)
        spoiled.states[0].heading = np.nan if t == 1.5 else 0
        unplaced.states[0].x = np.nan if t == 1.5 else 10 * t
        glitch = agent("glitch", t, y=np.inf if t == 7.4 else 45)
        for name in ("heading", "velocity_x", "velocity_y"):
            bare.states[0].ClearField(name)
        return [
            *(spoiled, unplaced, bare, glitch, agent("twin", t, y=50), agent("twin", t, y=55)),
            agent("blinks", t) if not 7 < t < 7.7 else None,
            agent("hides", t, y=5) if not 5 < t < 6 else None,
            agent("leaves", t, y=10) if t < 5 else None,
            agent("new", t, y=15) if t > 1 else None,
            agent("reused", t, y=20 if t < 5 else -5) if not 4.8 < t < 5.3 else None,
            agent("ego", t, y=25, priority=pb.PRIORITY_CONTEXT_ONLY),
        ]

    path = record(tmp_path / "a.rec", frames(agents_at))
    report = evaluate(path, "--every", 100)
    always = {"bad_state": 2, "context_only": 1, "no_forecast": 1, "short_past": 1}
    assert counts(report, "3") == (6, always)
    assert counts(report) == (3, always | {"gap": 1, "jump": 1, "track_ends": 1})
    assert report["scored"]["constant_velocity"]["minADE1"] < 1e-6 and report["scored"]["left_out"] == 3
    assert "at 6 s: 2 with a bad state, 1 context only, 1 with a gap" in evaluate(path, "--every=100", as_json=False)
    assert counts(evaluate(path, "--every=100", "--max-gap=1.5"))[0] == 4


def test_time_that_goes_back_starts_new_tracks(tmp_path, evaluate):
    first, second = (frames(lambda t, y=y: [agent("car", t, y=y)]) for y in (0, 3))
    late = frames(lambda t: [agent("car", t, y=4)], times_s=[3.05])
    requests = [*first[:34], *late, pb.Frame(), *first[34:], *second[:50], pb.Request(reset=pb.Reset()), *first[50:]]
    report = evaluate(record(tmp_path / "a.rec", requests))
    assert counts(report) == (1, {"drive_ends": 3 + 2 + 1}) and counts(report, "3")[0] == 3
    assert report["horizons"]["3"]["scored"]["constant_velocity"]["minADE1"] < 1e-6
    assert report["warnings"] == {"bad_timestamp": 1, "frame_out_of_order": 1, "session_reset": 1}


def test_sensors_that_take_turns_and_repeated_histories(tmp_path, evaluate):
    times_s = np.arange(162) / 20
    turns = frames(lambda t: [agent("odd" if round(20 * t) % 2 else "even", t, y=round(20 * t) % 2)], times_s=times_s)
    assert counts(evaluate(record(tmp_path / "turns.rec", turns), "--every=100")) == (2, {})
    source = write_columns(tmp_path / "tracks.csv", **traffic(seconds=4.7))
    import_files(tmp_path, source, "--whole-histories")
    repeated, plain = (evaluate(each)["horizons"]["3"] for each in (tmp_path / "out.rec", source))
    assert repeated["scored"]["tracks"] == 6 and repeated["scored"]["fan"] == plain["scored"]["fan"]


def test_the_lane_baseline_uses_the_map_of_its_frame(tmp_path, evaluate):
    drive = frames(lambda t: [agent("car", t)], seconds=12)
    drive[20].map.CopyFrom(Map([Lane(1, np.array([[0.0, 0], [200, 0]]))]).to_proto())
    drive[40].map.CopyFrom(Map([Lane(1, np.array([[0.0, 0], [65, 0], [65, 200]]))]).to_proto())
    path = record(tmp_path / "a.rec", drive)
    with_map, without = evaluate(path)["scored"], evaluate(path, "--no-map")["scored"]
    # Only the sample at 5.5 s turns off, 10 m on, and ends 50 m short and 50 m aside.
    assert with_map["lane_following"]["minFDE1"] == pytest.approx(50 * 2**0.5 / 3)
    assert (with_map["tracks"], with_map["lane_following"]["on_lane"]) == (3, 2)
    assert without["lane_following"] == with_map["lane_following"] and without["minFDE1"] != with_map["minFDE1"]


def test_agents_with_a_warning_are_scored_and_shown_apart(tmp_path, evaluate):
    def agents_at(t):
        wrong = agent("wrong", t, y=5)
        wrong.states[0].velocity_x = 36
        return [agent("right", t), wrong]

    at_6 = evaluate(record(tmp_path / "a.rec", frames(agents_at)))["horizons"]["6"]
    assert (at_6["scored"]["tracks"], at_6["warned"]["tracks"]) == (2, 1)
    assert at_6["warned"]["constant_velocity"]["minFDE1"] == pytest.approx(26 * 6)


def test_the_hello_decides_the_input_but_not_the_deadline(tmp_path, evaluate):
    drive = frames(lambda t: [agent("car", t)], seconds=6)
    newborn = ("--past=0", "--every=0")
    live = evaluate(record(tmp_path / "live.rec", drive, deadline_ns=10**6), *newborn)
    assert "its deadline is not used" in evaluate.said and counts(live) == (1, {"drive_ends": 60})
    verbatim = evaluate(record(tmp_path / "verbatim.rec", drive, max_gap_ns=0), *newborn)
    assert verbatim["scored"]["minFDE1"] != live["scored"]["minFDE1"]
    assert evaluate(tmp_path / "verbatim.rec", "--input=live", *newborn)["scored"] == live["scored"]


def test_kinematic_forecasts_are_shown_apart(tmp_path, evaluate):
    crowd = frames(lambda t: [agent(f"{n}", t, y=n) for n in range(60)], times_s=np.arange(7) / 2)
    with Daemon("standard", "threads=1") as daemon:  # No processor decodes 60 agents with it in 1 ms.
        report = evaluate(record(tmp_path / "a.rec", crowd), "--deadline=1", "--past=0", "--every=0", daemon=daemon)
    served = report["horizons"]["3"]
    assert served["scored"]["tracks"] == 60 and served["kinematic"]["tracks"] > 0 and report["deadline_ms"] == 1
    assert served["kinematic"]["minFDE6"] < 1e-6


def test_a_comparison_of_models_with_other_steps_horizons_and_modes(tmp_path, evaluate):
    path = record(tmp_path / "a.rec", frames(lambda t: [agent(f"{n}", t, y=5 * n, speed=n) for n in range(6)], 10))
    slow = tmp_path / "slow.safetensors"
    write_formula_model(slow, replace(ODD, step_seconds=0.5, num_future_steps=16, num_modes=8), "slow")
    alone = evaluate(path, "--model", slow, daemon=None)
    assert list(alone["horizons"]) == ["3", "6", "8"] and counts(alone, "8")[0] == 6 and alone["horizon_s"] == 6
    assert len(alone["horizons"]["8"]["calibration"]["scored"]["ranks"]) == 8
    report = evaluate(path, "--model", FIXTURES / "odd.safetensors", "--compare", slow, daemon=None)
    found = report["comparison"]["horizons"]["3"]["scored"]
    assert list(report["horizons"]) == ["3"] and (found["samples"], found["clusters"]) == (18, 6)
    assert found["minFDE6"]["model"] == pytest.approx(report["scored"]["minFDE6"])
    assert found["minFDE6"]["other"] == pytest.approx(alone["horizons"]["3"]["scored"]["minFDE6"], abs=3e-4)
    assert found["minFDE6"]["interval"][0] < found["minFDE6"]["difference"] < found["minFDE6"]["interval"][1]


def test_many_drives_are_resampled_whole_and_only_common_samples_count(tmp_path, evaluate, tiny):
    for n in range(20):
        drive = frames(lambda t, n=n: [agent("a", t, speed=n), agent("b", t, y=5)], times_s=np.arange(10) / 2)
        record(tmp_path / f"{n}.rec", drive)
    same = evaluate(tmp_path, "--compare", tiny.address)["comparison"]["horizons"]["3"]["scored"]
    assert (same["samples"], same["resampled_by"], same["clusters"]) == (40, "drive", 20)
    assert same["minFDE6"]["interval"] == pytest.approx([0, 0], abs=3e-4)
    with Daemon("odd", "max_forecasts=1", "threads=1") as other:
        assert counts(evaluate(tmp_path / "0.rec", "--compare", other.address), "3") == (
            1,
            {"drive_ends": 2, "no_forecast": 1},
        )


def test_bad_drives_are_named_and_skipped(tmp_path, evaluate):
    drive = frames(lambda t: [agent("car", t)])
    record(tmp_path / "good.rec", drive)
    record(tmp_path / "short.rec", drive[:20])
    record(tmp_path / "gap.rec", drive, max_gap_ns=9 * S)
    drive[0].map.CopyFrom(Map([Lane(n, np.array([[0.0, n], [9, n]])) for n in range(65)]).to_proto())
    record(tmp_path / "city.rec", drive)
    for name in ("junk.rec", "junk.xml", "junk.csv"):
        (tmp_path / name).write_text("junk")
    report = evaluate(tmp_path)
    assert (report["scenarios"], report["without_future"], report["skipped"], counts(report)[0]) == (2, 1, 5, 1)
    assert "skipped city.rec: the daemon refused its map" in evaluate.said
    assert evaluate(tmp_path / "short.rec")["scored"]["minFDE6"] is None and "nothing was scored" in evaluate.said
    for arguments, cause in (
        (["junk.rec"], "holds no drive"),
        (["good.rec", "--compass"], "takes no options for a CSV file"),
        (["good.rec", f"--submission={tmp_path}/entry"], "for Argoverse 2 scenarios alone"),
    ):
        with pytest.raises(InputError, match=cause):
            evaluate(tmp_path / arguments[0], *arguments[1:])


def test_a_model_that_is_replaced_meanwhile_gives_no_report(tmp_path, evaluate, monkeypatch):
    monkeypatch.setattr(Client, "status", lambda _: pb.Status(model=pb.ModelInfo(hash="another")))
    with pytest.raises(TrajdError, match="model was replaced"):
        evaluate(record(tmp_path / "a.rec", frames(lambda t: [agent("car", t)], seconds=1)))


def test_a_scenario_is_sampled_as_the_benchmark_does_or_as_a_drive(evaluate):
    benchmark, replayed = evaluate(JUNCTION), evaluate(JUNCTION, "--past=4.4", "--every=100", "--worst=99")
    assert benchmark["sampling"] is None and benchmark["horizons"]["3"]["jumps"]["scored"]["pairs"] == 4
    assert replayed["scored"]["tracks"] > benchmark["scored"]["tracks"] == len(benchmark["worst"])
    same = {each["agent"]: each for each in replayed["worst"]}
    assert all(each == pytest.approx(same[each["agent"]], abs=3e-4) for each in benchmark["worst"])


def test_pictures_of_the_worst_cases(tmp_path, evaluate):
    name = "$\\x{\x1b[2J"
    drive = frames(lambda t: [agent("parked", t, speed=0), agent(name, t, y=5, speed=40)])
    options = ("--worst=1", "--worst-by=minFDE1", "--pictures", tmp_path / "new/worst")
    text = evaluate(record(tmp_path / "a.rec", drive), *options, as_json=False)
    assert f"vehicle $\\x{{\\x1b[2J in frame 15 of {tmp_path}/a.rec (worst-1.png)" in text
    assert [each.read_bytes()[:4] for each in (tmp_path / "new/worst").iterdir()] == [b"\x89PNG"]
