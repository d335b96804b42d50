"""Makes a lane map of a network, in one of several mapping styles, with some parts missing."""

import math
from collections import defaultdict
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from numpy.random import Generator

from trajd.arrays import Floats
from trajd.geometry import along, arc_lengths, direction, length, offset, wrap
from trajd.maps import Lane, Map
from trajd.simulator.network import Network, RoadLane

_SHORTEST_M = 0.8  # a shorter lane is left out, and its neighbours along the road are linked
_CENTRE_MARKS = ["double_solid_yellow"] * 3 + ["solid_yellow", "dashed_yellow", "solid_white", "dashed_white", "none"]


@dataclass(frozen=True)
class _Style:
    piece_m: float
    longest_m: float
    spacing_m: float
    boundary_spacing_m: float  # infinite for boundaries with vertices only where they bend
    has_boundaries: bool
    has_marks: bool
    has_flags: bool
    has_links: bool
    has_neighbours: bool

    @staticmethod
    def draw(rng: Generator) -> "_Style":
        kind = rng.choice(["benchmark", "lanelets", "centrelines"], p=[0.35, 0.47, 0.18])
        has = [bool(each) for each in rng.random(5) > [0.03, 0.08, 0.04, 0.04, 0.05]]
        style = _Style(rng.uniform(14, 36), 90, 2.0, math.inf, *has)
        if kind == "benchmark":
            return style
        style = replace(style, piece_m=rng.uniform(9, 34), longest_m=40, has_flags=rng.random() < 0.35)
        if kind == "lanelets":
            boundary_spacing_m = rng.choice([math.inf, rng.uniform(2, 8)])
            spacing_m = 2.0 if rng.random() < 0.8 else rng.uniform(1.5, 10)
            return replace(
                style, spacing_m=spacing_m, boundary_spacing_m=boundary_spacing_m, has_marks=rng.random() < 0.65
            )
        spacing_m = rng.choice([2.0, rng.uniform(1.5, 12)])
        return replace(
            style, spacing_m=spacing_m, has_boundaries=False, has_marks=False, has_flags=False, has_neighbours=False
        )


def survey(network: Network, rng: Generator) -> Map:
    style = _Style.draw(rng)
    cuts: dict[str, Floats] = {}
    pieces: dict[RoadLane, list[int]] = defaultdict(list)
    lanes: list[Lane] = []
    centre_mark, edge_mark = str(rng.choice(_CENTRE_MARKS)), str(rng.choice(["solid_white", "none", "unknown"]))
    junction_mark = str(rng.choice(["none", "unknown"], p=[0.8, 0.2]))
    for lane in network.lanes.values():
        length_m = arc_lengths(lane.centre)[-1]
        if length_m < _SHORTEST_M:
            continue
        between = "solid_white" if rng.random() < 0.15 else "dashed_white"
        marks = (between if lane.left else centre_mark, between if lane.right else edge_mark)
        if lane.road not in cuts:
            cuts[lane.road] = _cuts(length_m, lane.in_junction, style, rng)
        for start, end in pairwise(cuts[lane.road] * length_m):
            pieces[lane].append(len(lanes))
            lanes.append(
                _piece(len(lanes), lane, start, end, (junction_mark,) * 2 if lane.in_junction else marks, style, rng)
            )
    if style.has_links:
        lanes = _linked(lanes, dict(pieces), style)
    lost = 0.1 if rng.random() < 0.06 else 0.0
    return Map([each for each in lanes if rng.random() >= lost], network.crosswalks if rng.random() < 0.7 else [])


def _cuts(length_m: float, in_junction: bool, style: _Style, rng: Generator) -> Floats:
    """As shares of the lane's length, from 0 to 1."""
    if in_junction and length_m < style.longest_m and rng.random() < 0.8:
        return np.array([0.0, 1.0])
    cuts_m = np.clip(style.piece_m * rng.lognormal(0, 0.55, 80), 3, style.longest_m - 2).cumsum()
    return np.concatenate([[0.0], cuts_m[cuts_m < length_m - 2] / length_m, [1.0]])


def _piece(
    number: int, lane: RoadLane, start_m: float, end_m: float, marks: tuple[str, ...], style: _Style, rng: Generator
) -> Lane:
    def line(vertices: int) -> Floats:
        return along(lane.centre, np.linspace(start_m, end_m, vertices))

    fine = line(math.ceil((end_m - start_m) / 2) + 1)
    turn = abs(float(wrap(direction(fine[-1] - fine[-2]) - direction(fine[1] - fine[0]))))
    centre = line(max(math.ceil((end_m - start_m) / style.spacing_m), int(turn * 5)) + 1)
    boundaries = []
    for side in (0.5, -0.5) if style.has_boundaries else ():
        # A boundary has vertices where it bends, and a few more that mean nothing.
        vertices = 2 + int(
            max(turn * rng.uniform(3, 9) + rng.exponential(0.9), (end_m - start_m) / style.boundary_spacing_m)
        )
        kept = np.linspace(0, len(fine) - 1, min(vertices, len(fine))).round().astype(int)
        boundary = offset(fine, side * lane.width_m * rng.uniform(0.93, 1.07))[kept]
        boundaries.append(boundary + rng.normal(0, 0.04, boundary.shape))
    return Lane(
        id=number,
        centerline=centre + rng.normal(0, 0.008, centre.shape),
        left_boundary=boundaries[0] if boundaries else None,
        right_boundary=boundaries[1] if boundaries else None,
        left_mark=marks[0] if style.has_marks else "unknown",
        right_mark=marks[1] if style.has_marks else "unknown",
        type="bike" if lane.is_bike_lane else "vehicle",
        is_intersection=lane.in_junction if style.has_flags else None,
    )


def _linked(lanes: list[Lane], pieces: dict[RoadLane, list[int]], style: _Style) -> list[Lane]:
    def onward(lane: RoadLane) -> list[int]:
        return [number for each in lane.successors for number in (pieces[each][:1] if each in pieces else onward(each))]

    def beside(number: int, other: RoadLane | None) -> int | None:
        if other is None or other not in pieces or not style.has_neighbours:
            return None
        return pieces[other][length(middles[pieces[other]] - middles[number]).argmin()]

    middles = np.array([np.mean(each.centerline, axis=0) for each in lanes if each.centerline is not None])
    successors: dict[int, list[int]] = {}
    predecessors = defaultdict(list)
    for lane, numbers in pieces.items():
        successors |= {before: [after] for before, after in pairwise(numbers)} | {numbers[-1]: onward(lane)}
    for before, afters in successors.items():
        for after in afters:
            predecessors[after].append(before)
    return [
        replace(
            lanes[number],
            predecessors=predecessors[number],
            successors=successors[number],
            left_neighbor=beside(number, lane.left or (lane.oncoming if style.longest_m > 40 else None)),
            right_neighbor=beside(number, lane.right),
        )
        for lane, numbers in pieces.items()
        for number in numbers
    ]
