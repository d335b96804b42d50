"""Each mistake of an integration gets a warning that names its cause, about once a second."""

import time

import numpy as np
import pytest

from trajd import Frame, Lane, Map, States

STEP_NS = 100_000_000


def drive(course=2.5, speed=10.0, turn_rate=0.0, rate_hz=10, seconds=4, noise_m=0.0):
    """Yields a timestamp, and an agent's position, heading and velocity. Vectors are complex numbers."""
    rng, position = np.random.default_rng(0), 0j
    for tick in range(round(seconds * rate_hz)):
        heading = course + turn_rate * tick / rate_hz
        measured = position + complex(*rng.normal(0, noise_m, 2))
        yield round(tick * 1e9 / rate_hz), measured, heading, speed * np.exp(1j * heading)
        position += speed * np.exp(1j * (heading + turn_rate / rate_hz / 2)) / rate_hz


def pairs(*vectors):
    return [(each.real, each.imag) for each in map(complex, vectors)]


def warnings_of(starter, frames, **options):
    """With the time of the frame that had each, in seconds."""
    with starter.client(**options) as client:
        return [(frame.timestamp_ns / 1e9, each) for frame in frames for each in client.predict(frame).warnings]


def frames_of_drive(change, kind="vehicle", **options):
    for stamp_ns, position, heading, velocity in drive(**options):
        heading, velocity = change(heading, velocity)
        yield Frame(stamp_ns, States(["it"], pairs(position), [heading], pairs(velocity), kind))


def assert_named(found, code, words, agent_id="it"):
    times, messages = zip(*((t, each.message) for t, each in found if each.code == code), strict=True)
    assert all(words in each for each in messages), messages
    assert {each.agent_id for _, each in found if each.code == code} == {agent_id}
    assert len(times) >= 2 and times[0] <= 2 and np.diff(times).min() > 0.9, times


DRIVES = {
    "straight": {},
    "turning": {"turn_rate": 0.2, "course": 1.9},
    "noisy": {"noise_m": 0.05, "rate_hz": 30},
    "slow tracker": {"rate_hz": 2},
    "walking": {"speed": 1.4, "kind": "pedestrian", "noise_m": 0.03},
}
WRONG_VELOCITIES = {
    "body's frame": lambda heading, velocity: (heading, abs(velocity)),
    "km/h": lambda heading, velocity: (heading, 3.6 * velocity),
    "mph": lambda heading, velocity: (heading, velocity / 0.44704),
    "zeros": lambda heading, velocity: (heading, 0),
    "opposite sign": lambda heading, velocity: (heading, -velocity),
}
WRONG_HEADINGS = {
    "in degrees": lambda heading, velocity: (np.degrees(heading), velocity),
    "compass bearing, and not": lambda heading, velocity: (np.pi / 2 - heading, velocity),
    "compass bearing in degrees": lambda heading, velocity: ((90 - np.degrees(heading)) % 360, velocity),
    "zeros": lambda heading, velocity: (0, velocity),
}


@pytest.mark.parametrize("name", DRIVES)
def test_right_input_is_quiet(starter, name):
    assert warnings_of(starter, frames_of_drive(lambda *right: right, **DRIVES[name])) == []


@pytest.mark.parametrize("options", [{"turn_rate": 1.0, "speed": 6}, {"turn_rate": 0.5, "rate_hz": 1}, {"speed": -3}])
def test_so_are_tight_turns_and_reversing(starter, options):
    assert warnings_of(starter, frames_of_drive(lambda *right: right, **options), max_gap_ns=2 * 10**9) == []


@pytest.mark.parametrize("cause", WRONG_VELOCITIES)
@pytest.mark.parametrize("name", DRIVES)
def test_a_wrong_velocity(starter, name, cause):
    found = warnings_of(starter, frames_of_drive(WRONG_VELOCITIES[cause], **DRIVES[name]))
    assert_named(found, "velocity_mismatch", cause)
    assert {each.code for _, each in found} <= {"velocity_mismatch", "speed_beyond_model"}


@pytest.mark.parametrize("cause", WRONG_HEADINGS)
@pytest.mark.parametrize("name", DRIVES)
def test_a_wrong_heading(starter, name, cause):
    options = {**DRIVES[name], "course": np.radians(59 if cause == "compass bearing in degrees" else 97)}
    if name == "turning":
        options |= {"turn_rate": 0.05}
    found = warnings_of(starter, frames_of_drive(WRONG_HEADINGS[cause], **options))
    assert_named(found, "heading_mismatch", cause)
    assert {each.code for _, each in found} <= {"heading_mismatch", "heading_flipped"}


def test_a_velocity_relative_to_the_ego(starter):
    def frames():
        for stamp_ns, position, heading, velocity in drive(speed=15):
            ego = 4 * stamp_ns / 1e9 + 10j
            states = States(["it", "ego"], pairs(position, ego), [heading, 0], pairs(velocity - 4, 4))
            yield Frame(stamp_ns, states, ego_id="ego")

    assert_named(warnings_of(starter, frames()), "velocity_mismatch", "relative to the ego, and not")


def test_verbatim_input_is_checked_too(starter):
    found = warnings_of(starter, frames_of_drive(WRONG_VELOCITIES["zeros"]), input="verbatim")
    assert_named(found, "velocity_mismatch", "zeros")


def parked(stamp_ns, lane_map=None):
    return Frame(stamp_ns, States(["it"], [[0, 0]], [0], [[0, 0]]), lane_map)


@pytest.mark.parametrize(
    ("unit_ns", "words"),
    [(10**9, "in seconds"), (10**6, "in milliseconds"), (10**3, "in microseconds"), (10**18, "never set")],
)
def test_timestamps_in_another_unit(starter, unit_ns, words):
    started = time.monotonic()
    found = warnings_of(starter, (parked((17 * 10**17 + step * STEP_NS) // unit_ns) for step in range(100)))
    assert {each.code for _, each in found} == {"frames_too_close"} and words in found[0][1].message
    assert len(found) <= 1 + time.monotonic() - started


def test_frames_further_apart_than_max_gap(starter):
    frames = [parked(step * 8 * STEP_NS) for step in range(6)]
    assert_named(warnings_of(starter, frames), "frames_too_far_apart", "0.8 s apart and max_gap is 0.75 s", None)
    assert warnings_of(starter, frames, max_gap_ns=8 * STEP_NS) == []


def test_a_pause_that_no_track_spans_is_no_mistake(starter):
    assert warnings_of(starter, [parked(0), Frame(50 * STEP_NS, States(["other"], [[0, 0]], [0], [[0, 0]]))]) == []


def test_a_map_that_is_somewhere_else(starter):
    def frames(start_m):
        lanes = Map([Lane(id=1, centerline=np.array([[start_m, 0], [start_m + 20, 0]]))])
        return [parked(step * STEP_NS, None if step else lanes) for step in range(25)]

    assert_named(warnings_of(starter, frames(71)), "no_lane_in_reach", "within 70 m", None)
    assert warnings_of(starter, frames(69)) == []


@pytest.mark.parametrize("with_centerline", [False, True])
def test_boundaries_that_run_opposite_ways(starter, with_centerline):
    line = np.array([[0, 0], [10, 0.2], [25, 1]])
    centerline = line if with_centerline else None
    left, right = (line + np.array([0, side]) for side in (1.7, -1.7))
    lanes = Map([Lane(id=7, centerline=centerline, left_boundary=left, right_boundary=right[::-1])])
    found = warnings_of(starter, [parked(step * STEP_NS, lanes) for step in range(25)])
    assert_named(found, "lane_boundaries_opposed", "Lane 7 ", None)
    found = warnings_of(starter, [parked(step * STEP_NS, None if step else lanes) for step in range(25)])
    assert [each.code for _, each in found].count("lane_boundaries_opposed") == 1


def test_a_speed_beyond_the_models(starter):
    found = warnings_of(starter, frames_of_drive(lambda *right: right, speed=41))
    assert_named(found, "speed_beyond_model", "41.0 m/s, and the model was trained for up to 40 m/s")
    assert warnings_of(starter, frames_of_drive(lambda *right: right, speed=39.9)) == []
