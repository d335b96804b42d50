"""Makes a scene from a CommonRoad scenario: its obstacles are the tracks, and its lanelets the map."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from xml.etree.ElementTree import Element, ParseError, TreeBuilder, XMLParser, parse

import numpy as np

from trajd.arrays import Floats, Ints
from trajd.data.argoverse import STEP_NS
from trajd.data.commonroad.lanelets import read_lanelets
from trajd.data.commonroad.values import Box, box_of, number, points, quantity, word
from trajd.data.files import InputError, note
from trajd.data.scene import Scene
from trajd.geometry import direction, length, rotate
from trajd.states import States

_TYPES = {
    **dict.fromkeys(("car", "truck", "taxi", "priorityVehicle", "parkedVehicle"), "vehicle"),
    **dict.fromkeys(("bus", "train"), "bus"),
    "motorcycle": "motorcyclist",
    "bicycle": "cyclist",
    "pedestrian": "pedestrian",
    "constructionZone": "construction",
}
_SCENERY = ("roadBoundary", "building", "median_strip")  # outlines, for which one point cannot stand
_OBSTACLES = ("obstacle", "dynamicObstacle", "staticObstacle")  # The first is that of 2018b, and has a <role>.
_QUANTITIES = ("orientation", "velocity", "velocityY", "slipAngle")
_MAX_STEP = 10**8
_MOST_NOTES = 50


@dataclass(frozen=True, eq=False)
class _Track:
    id: str
    type: str
    is_static: bool
    size: tuple[float, float]
    steps: Ints
    values: Floats  # [states][x, y, heading, velocity x, velocity y], NaN where the file has none


class _WithoutDoctype(TreeBuilder):
    def doctype(self, *_: str | None) -> None:
        raise ValueError("it has a DOCTYPE, whose entities are never expanded")


def is_xml(path: Path) -> bool:
    """By its name, or else by how it begins."""
    if path.suffix.lower() == ".xml" or not path.is_file():
        return path.suffix.lower() == ".xml"
    with path.open("rb") as file:
        return file.read(256).lstrip(b"\xef\xbb\xbf \t\r\n").startswith((b"<?xml", b"<commonRoad"))


def read_commonroad(path: Path, max_gap_ns: int) -> Scene:
    """A broken obstacle or lanelet is named and left out."""
    root = _parse(path)
    step_ns = _step_ns(path, root)
    notes: list[str] = []
    lane_map = read_lanelets(root, notes)
    tracks = _read_tracks(root, notes)
    if not tracks:
        raise InputError(f"{path} has no obstacle that can be used" + "".join(f"; {each}" for each in notes[-1:]))
    if step_ns > max(max_gap_ns, 1.5 * STEP_NS):
        gap = f"only gaps up to {max_gap_ns / 1e9:g} s are interpolated"
        notes.insert(0, f"its states are {step_ns / 1e9:g} s apart, but {gap}; pass a longer --max-gap")
    for each in notes[:_MOST_NOTES]:
        note(f"{path}: {each}")
    if len(notes) > _MOST_NOTES:
        note(f"{path}: skipped {len(notes) - _MOST_NOTES} more")
    steps = np.unique(np.concatenate([track.steps for track in tracks]))
    stamps_ns = (steps * step_ns).tolist()
    frames = [((stamp_ns - stamps_ns[0] + STEP_NS // 2) // STEP_NS, stamp_ns) for stamp_ns in stamps_ns]
    has_map = lane_map.lanes or lane_map.crosswalks
    return Scene(path.stem, _states(tracks, steps, step_ns), frames, lane_map if has_map else None)


def _parse(path: Path) -> Element:
    try:
        root: Element = parse(path, XMLParser(target=_WithoutDoctype())).getroot()
    except (ParseError, LookupError, ValueError) as error:
        raise InputError(f"{path} cannot be read as XML: {error}") from error
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2]
    if root.tag != "commonRoad":
        advice = "; a Lanelet2 map is passed with --map" * (root.tag == "osm")
        raise InputError(f"{path} is not a CommonRoad scenario: its root is <{root.tag}>, not <commonRoad>{advice}")
    return root


def _step_ns(path: Path, root: Element) -> int:
    text = root.get("timeStepSize", "")
    try:
        if 0.001 <= float(text) <= 10:
            return round(float(text) * 1e9)
    except ValueError:
        pass
    raise InputError(f"{path} has the timeStepSize {text[:40]!r}, which is not a number of seconds from 0.001 to 10")


def _read_tracks(root: Element, notes: list[str]) -> list[_Track]:
    tracks: dict[str, _Track] = {}
    findings: Counter[str] = Counter()
    for obstacle in root:
        if obstacle.tag not in _OBSTACLES or word(obstacle, "type") in _SCENERY:
            continue
        try:
            track = _track(obstacle, findings)
            if not track.id or track.id in tracks:
                raise ValueError("its id is missing, or is another obstacle's")
            tracks[track.id] = track
        except ValueError as error:
            notes.append(f"skipped obstacle {obstacle.get('id')}: {error}")
    notes[:0] = [finding.format(count) for finding, count in findings.items()]
    return list(tracks.values())


def _track(obstacle: Element, findings: Counter[str]) -> _Track:
    is_static = obstacle.tag == "staticObstacle" or word(obstacle, "role") == "static"
    shape = obstacle.find("shape")
    box = (None if shape is None else box_of(shape)) or Box(np.zeros(2), 0.0, (0.0, 0.0))
    rows = {}
    for state in (*obstacle.iterfind("initialState"), *obstacle.iterfind("trajectory/state")):
        if state.find("time/intervalStart") is not None or state.find("position/lanelet") is not None:
            findings["left out {} states whose time is an interval, or whose position is a lanelet"] += 1
            continue
        step = number(state, "time/exact")
        if not (step.is_integer() and 0 <= step <= _MAX_STEP):
            raise ValueError(f"a state has the time {step:g}, which is not a whole number of steps")
        rows[int(step)] = (*_position(state), *(quantity(state, each) for each in _QUANTITIES))
    if not rows:
        raise ValueError("it has no state with an exact time and a position")
    if obstacle.find("occupancySet") is not None:
        findings["{} obstacles have occupancies in place of a trajectory, so only their first state is read"] += 1
    steps = sorted(rows)
    values = _world_states(np.array([rows[step] for step in steps]), box)
    if is_static:
        values = np.nan_to_num(values[:1] * [1, 1, 1, 0, 0])
    if word(obstacle, "type") not in (*_TYPES, "unknown", "pillar"):
        findings["{} obstacles have a type that CommonRoad does not define, and are read as unknown or static"] += 1
    kind = _TYPES.get(word(obstacle, "type"), "static" if is_static else "unknown")
    return _Track(obstacle.get("id", "").strip(), kind, is_static, box.size, np.array(steps), values)


def _position(state: Element) -> Floats:
    """A point, or the middle of the region that it is known to be in."""
    position = state.find("position")
    if position is not None and len(exact := points(position)):
        return np.asarray(exact[0])
    if position is None or (region := box_of(position)) is None:
        raise ValueError("a state has no position")
    return region.centre


def _world_states(rows: Floats, box: Box) -> Floats:
    """From a position and the _QUANTITIES, to the box's centre and heading and a velocity on the world's axes.

    `velocity` is along the orientation, or at the slip angle to it, and `velocityY` is across. A point mass has no
    orientation, and the two are then along x and y.
    """
    orientation, ahead, aside, slip = rows[:, 2:].T
    given = np.column_stack([ahead, np.nan_to_num(aside)])
    is_point_mass = np.isnan(orientation) & ~np.isnan(aside)
    turn = np.where(is_point_mass, 0, orientation + np.where(np.isnan(aside), np.nan_to_num(slip), 0))
    velocity = rotate(given, turn)
    body = np.where(is_point_mass & (length(velocity) > 0), direction(velocity), orientation)
    centre = rows[:, :2] + rotate(box.centre, np.nan_to_num(body))
    return np.column_stack([centre, body + box.orientation, velocity])


def _states(tracks: list[_Track], steps: Ints, step_ns: int) -> States:
    """A static obstacle is in every frame, as context."""
    own_steps = [steps if track.is_static else track.steps for track in tracks]
    owner = np.repeat(np.arange(len(tracks)), [len(each) for each in own_steps])
    values = np.concatenate([np.broadcast_to(t.values, (len(s), 5)) for t, s in zip(tracks, own_steps, strict=True)])
    return States(
        np.array([track.id for track in tracks])[owner],
        values[:, :2],
        values[:, 2],
        values[:, 3:],
        types=np.array([track.type for track in tracks])[owner],
        priorities=np.array(["context_only" if track.is_static else "normal" for track in tracks])[owner],
        timestamps_ns=np.concatenate(own_steps) * step_ns,
        has_heading=~np.isnan(values[:, 2]),
        has_velocity=~np.isnan(values[:, 3]),
        sizes=np.array([track.size for track in tracks])[owner],
    )
