"""Makes a map from a CommonRoad scenario's lanelets."""

from dataclasses import replace
from xml.etree.ElementTree import Element

from trajd.arrays import Floats
from trajd.data.commonroad.values import points, word
from trajd.geometry import resample
from trajd.maps import Crosswalk, Lane, Map

_MARKS = {  # The format has no colours.
    "dashed": "dashed_white",
    "broad_dashed": "dashed_white",
    "solid": "solid_white",
    "broad_solid": "solid_white",
    "solid_solid": "double_solid_white",
    "dashed_dashed": "double_dash_white",
    "solid_dashed": "solid_dash_white",
    "dashed_solid": "dash_solid_white",
    "curb": "none",
    "lowered_curb": "none",
    "no_marking": "none",
}
_NOT_LANES = {"sidewalk", "shoulder", "border", "parking", "restricted_area"}  # The model has no such kinds.
_THROUGH_JUNCTION = ("successors", "outgoing")  # how the tags of an <incoming>'s ways on begin
_MOST_POINTS = 512  # in a boundary, so that the daemon takes the lane


def read_lanelets(root: Element, notes: list[str]) -> Map:
    """A broken lanelet is left out, and named in `notes`."""
    lanes: dict[int, Lane] = {}
    crosswalks, two_way, in_junction = [], set(), set()
    for element in root.iterfind("lanelet"):
        kinds = {(each.text or "").strip() for each in element.iterfind("laneletType")}
        try:
            lane = _lane(element, kinds)
            if lane.id in lanes:
                raise ValueError("another lanelet has its id")
        except ValueError as error:
            notes.append(f"skipped lanelet {element.get('id')}: {error}")
            continue
        if "crosswalk" in kinds:
            crosswalks.append(Crosswalk(lane.id, _boundary(element, "leftBound"), _boundary(element, "rightBound")))
        elif not kinds & _NOT_LANES:
            lanes[lane.id] = lane
            if "intersection" in kinds:
                in_junction.add(str(lane.id))
            if {(each.text or "").strip() for each in element.iterfind("userBidirectional")} - {"pedestrian"}:
                two_way.add(lane.id)
    for way_on in root.iterfind("intersection/*/*"):
        if way_on.tag.startswith(_THROUGH_JUNCTION):
            in_junction.add(way_on.get("ref", "").strip())
    if in_junction:
        lanes = {key: replace(lane, is_intersection=str(key) in in_junction) for key, lane in lanes.items()}
    return Map([*lanes.values(), *(_reversed(lanes[key], two_way) for key in sorted(two_way))], crosswalks)


def _identifier(element: Element, attribute: str) -> int:
    text = element.get(attribute, "").strip()
    if not (text.isdecimal() and int(text) < 2**63):
        raise ValueError(f"a <{element.tag}> has the {attribute} {text[:40]!r}, which is not a whole number")
    return int(text)


def _boundary(lanelet: Element, tag: str) -> Floats:
    bound = lanelet.find(tag)
    if bound is None or len(line := points(bound)) < 2:
        raise ValueError(f"it has no <{tag}> with two points")
    return resample(line, _MOST_POINTS) if len(line) > _MOST_POINTS else line


def _lane(lanelet: Element, kinds: set[str]) -> Lane:
    def links(tag: str) -> list[int]:
        return [_identifier(each, "ref") for each in lanelet.iterfind(tag)]

    return Lane(
        id=_identifier(lanelet, "id"),
        left_boundary=_boundary(lanelet, "leftBound"),
        right_boundary=_boundary(lanelet, "rightBound"),
        left_mark=_MARKS.get(word(lanelet, "leftBound/lineMarking"), "unknown"),
        right_mark=_MARKS.get(word(lanelet, "rightBound/lineMarking"), "unknown"),
        type="bike" if "bicycleLane" in kinds else "bus" if kinds & {"busLane", "busStop"} else "vehicle",
        predecessors=links("predecessor"),
        successors=links("successor"),
        left_neighbor=next(iter(links("adjacentLeft")), None),
        right_neighbor=next(iter(links("adjacentRight")), None),
    )


def _reversed(lane: Lane, two_way: set[int]) -> Lane:
    """A two-way lanelet's other direction, with the id negated."""
    assert lane.left_boundary is not None and lane.right_boundary is not None
    return replace(
        lane,
        id=-lane.id,
        left_boundary=lane.right_boundary[::-1],
        right_boundary=lane.left_boundary[::-1],
        left_mark=lane.right_mark,
        right_mark=lane.left_mark,
        predecessors=[-each for each in lane.successors if each in two_way],
        successors=[-each for each in lane.predecessors if each in two_way],
        left_neighbor=lane.right_neighbor,
        right_neighbor=lane.left_neighbor,
    )
