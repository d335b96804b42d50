"""A generated scene that suits a model of any step and window, since its traffic goes round in circles."""

import numpy as np

from trajd import Crosswalk, Lane, Map, States
from trajd.arrays import Floats
from trajd.data.scene import Scene
from trajd.geometry import offset, unit

_CENTRE = np.array([456_000.0, 5_429_000.0])  # at UTM scale, where geometry in float32 would show
_RADIUS_M, _LANE_WIDTH_M, _LANES_IN_A_RING = 70.0, 3.5, 18

# id, type, metres outside the ring's middle, speed (m/s, anticlockwise), the steps ago at which it is absent
_AGENTS = (
    ("car", "vehicle", 1.75, 11.0, ()),
    ("follower", "vehicle", 1.75, 9.0, ()),
    ("bus", "bus", 1.75, 6.0, ()),
    ("oncoming", "vehicle", -1.75, -13.0, ()),
    ("motorcycle", "motorcyclist", -1.75, -19.0, ()),
    ("occluded", "vehicle", -1.75, -7.0, range(4, 9)),
    ("young", "vehicle", 1.75, 8.0, range(3, 10**6)),
    ("new", "unknown", -1.75, -8.0, range(1, 10**6)),
    ("gone", "vehicle", 1.75, 10.0, range(5)),
    ("parked", "vehicle", 5.5, 0.0, ()),
    ("creeping", "vehicle", -1.75, -0.05, ()),
    ("cyclist", "cyclist", 4.0, 4.5, ()),
    ("walker", "pedestrian", 7.0, -1.3, ()),
    ("cone", "construction", -5.0, 0.0, ()),
    ("far away", "vehicle", 600.0, 15.0, ()),
)


def ring_road(step_ns: int, steps: int) -> Scene:
    """A two-way ring road with crosswalks, and agents that move, stand, come and go. It is the same at each call."""
    rng = np.random.default_rng(0)
    rows = []
    for name, kind, outside_m, speed_mps, absent in _AGENTS:
        radius_m, last_angle = _RADIUS_M + outside_m, rng.uniform(0, 1.5)
        for ago in (ago for ago in reversed(range(steps)) if ago not in absent):
            angle = last_angle - speed_mps / radius_m * ago * step_ns / 1e9
            heading = angle + np.copysign(np.pi / 2, speed_mps)
            noise = rng.normal(0, 0.01 if speed_mps else 0, 5)
            position, velocity = _CENTRE + radius_m * unit(angle), abs(speed_mps) * unit(heading)
            stamp_ns = (steps - 1 - ago) * step_ns
            rows.append((name, position + noise[:2], heading + noise[2], velocity + noise[3:], kind, stamp_ns))
    ids, positions, headings, velocities, types, stamps = zip(*rows, strict=True)
    states = States(ids, positions, headings, velocities, types, timestamps_ns=stamps)
    return Scene("a ring road", states, [(step, step * step_ns) for step in range(steps)], _lane_map(rng), "car")


def _lane_map(rng: np.random.Generator) -> Map:
    count = _LANES_IN_A_RING
    ends = np.linspace(0, 2 * np.pi, count + 1) + np.pad(rng.uniform(-0.08, 0.08, count - 1), 1)
    lanes = []
    for first_id, way in ((0, 1), (count, -1)):
        for piece in range(count):
            angles = np.linspace(ends[piece], ends[piece + 1], 8)[::way]
            line = _CENTRE + (_RADIUS_M + way * _LANE_WIDTH_M / 2) * unit(angles)
            lane = Lane(
                first_id + piece,
                line,
                offset(line, _LANE_WIDTH_M / 2),
                offset(line, -_LANE_WIDTH_M / 2),
                left_mark="dashed_yellow",
                right_mark="solid_white",
                type="bus" if piece == 3 else "vehicle",
                is_intersection=piece % 6 == 2,
                predecessors=[first_id + (piece - way) % count],
                successors=[first_id + (piece + way) % count],
                left_neighbor=count - first_id + piece,
            )
            lanes.append(lane)
    return Map(lanes, [Crosswalk(id, _across(angle), _across(angle + 0.05)) for id, angle in enumerate((0.6, 2.9))])


def _across(angle: float) -> Floats:
    return np.asarray(_CENTRE + np.outer([_RADIUS_M - 5, _RADIUS_M + 5], unit(angle)))
