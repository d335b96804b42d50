"""A baseline that follows the lanes: the agent keeps its offset from a centreline, at a steady acceleration."""

import heapq
from functools import cache
from itertools import count

import numpy as np

from trajd.arrays import Floats
from trajd.geometry import along, arc_lengths, direction, length, rotate, unit, wrap
from trajd.maps import Lane, Map
from trajd.outlines import lane_outline

_LANE_USERS = ("vehicle", "bus", "motorcyclist", "cyclist")
_MODES, _MOST_ROUTES = 6, 3
_ACCELERATIONS = (1.0, -1.0, -2.5, 0.5, -0.5)  # m/s2, for the modes that other routes leave over
_NEAR_M, _ALIGNED_RAD = 2.5, np.pi / 4
_COST_M_PER_RAD = 4.0  # of a lane's misalignment, and of a route's turning, against the distance to its centreline
_CHOICE_S, _DISTINCT_M = 6.0, 2.0  # Routes differ if they lead this far apart in this time.
_MOST_EXPANSIONS = 256  # bounds the search in a map of tiny or looping lanes
_TANGENT_M = 2.0


class LaneFollower:
    def __init__(self, lane_map: Map) -> None:
        self._lanes = {lane.id: lane for lane in lane_map.lanes if len(_vertices(lane))}
        self._ids = list(self._lanes)
        corners = [(each.min(axis=0), each.max(axis=0)) for each in map(_vertices, self._lanes.values())]
        self._bounds = np.array(corners).reshape(-1, 2, 2)
        self._centre = cache(self._derive_centre)

    def forecast(self, kind: str, origin: Floats, velocity: Floats, heading: float, times_s: Floats) -> Floats | None:
        """[6][times][2] from the agent's position, the likeliest first. None if it is not following a lane."""
        speed = float(length(velocity))
        course = float(direction(velocity)) if speed >= 1 else heading
        starts = self._starts(origin, course, may_use_bike_lanes=kind == "cyclist") if kind in _LANE_USERS else []
        if not starts:
            return None
        longest_s = max(_CHOICE_S, float(times_s[-1]))
        routes = self._routes(starts, speed * _CHOICE_S, speed * longest_s + longest_s**2 / 2, kind == "cyclist")
        plans = [(route, 0.0) for route in routes] + [(routes[0], each) for each in _ACCELERATIONS]
        modes = []
        for route, acceleration in plans[:_MODES]:
            moving_s = np.minimum(times_s, speed / -acceleration) if acceleration < 0 else times_s
            modes.append(_follow(route, origin, speed * moving_s + acceleration * moving_s**2 / 2))
        return np.array(modes)

    def _derive_centre(self, lane_id: int) -> Floats | None:
        outline = lane_outline(self._lanes[lane_id]) if lane_id in self._lanes else None
        return None if outline is None else outline.centre

    def _usable_centre(self, lane_id: int, may_use_bike_lanes: bool) -> Floats | None:
        centre = self._centre(lane_id)
        return centre if centre is not None and (may_use_bike_lanes or self._lanes[lane_id].type != "bike") else None

    def _starts(self, origin: Floats, course: float, may_use_bike_lanes: bool) -> list[tuple[float, int, Floats]]:
        """For each lane that the agent may be in: a cost, its id, and its centreline from the agent on."""
        is_near = ((self._bounds[:, 0] - _NEAR_M <= origin) & (origin <= self._bounds[:, 1] + _NEAR_M)).all(axis=1)
        starts = []
        for lane_id in (self._ids[place] for place in np.flatnonzero(is_near)):
            if (centre := self._usable_centre(lane_id, may_use_bike_lanes)) is None:
                continue
            pieces = np.diff(centre, axis=0)
            shares = np.clip(((origin - centre[:-1]) * pieces).sum(axis=1) / length(pieces) ** 2, 0, 1)
            feet = centre[:-1] + shares[:, None] * pieces
            at = int(length(feet - origin).argmin())
            apart_m, off_rad = float(length(feet[at] - origin)), float(abs(wrap(direction(pieces[at]) - course)))
            if apart_m <= _NEAR_M and off_rad <= _ALIGNED_RAD:
                # The first piece keeps a length, and so a direction, when the agent is at its very end.
                line = _joined(feet[at : at + 1], centre[at + 1 :])
                line = line if len(line) > 1 else np.array([feet[at], feet[at] + 1e-3 * unit(direction(pieces[at]))])
                starts.append((apart_m + _COST_M_PER_RAD * off_rad, lane_id, line))
        return starts

    def _routes(
        self, starts: list[tuple[float, int, Floats]], choice_m: float, needed_m: float, may_use_bike_lanes: bool
    ) -> list[Floats]:
        """The centrelines of the best few routes, where one that turns less is better."""
        order = count()

        def entry(start_cost: float, lane_id: int, line: Floats) -> tuple[float, int, float, int, Floats]:
            turning = np.abs(wrap(np.diff(direction(np.diff(line, axis=0)))))[arc_lengths(line)[1:-1] < needed_m].sum()
            return start_cost + _COST_M_PER_RAD * float(turning), next(order), start_cost, lane_id, line

        queue = sorted(entry(*each) for each in starts)
        routes: list[Floats] = []
        ends: list[Floats] = []
        for expansion in count():
            if not queue or len(routes) == _MOST_ROUTES:
                break
            _, _, start_cost, lane_id, line = heapq.heappop(queue)
            goes_on = arc_lengths(line)[-1] < needed_m and expansion < _MOST_EXPANSIONS
            onward = [(each, self._usable_centre(each, may_use_bike_lanes)) for each in self._lanes[lane_id].successors]
            longer = [entry(start_cost, each, _joined(line, c)) for each, c in onward if goes_on and c is not None]
            for each in longer:
                heapq.heappush(queue, each)
            if not longer:
                line = np.vstack([line, line[-1] + (needed_m + _TANGENT_M) * unit(direction(line[-1] - line[-2]))])
                end = along(line, np.array(choice_m))
                if all(length(end - each) > _DISTINCT_M for each in ends):
                    routes.append(line)
                    ends.append(end)
        return routes


def _vertices(lane: Lane) -> Floats:
    lines = [line for line in (lane.centerline, lane.left_boundary, lane.right_boundary) if line is not None]
    return np.concatenate([np.zeros((0, 2)), *lines])


def _joined(first: Floats, second: Floats) -> Floats:
    """Without the vertices at the start of `second` that lie on the end of `first`."""
    is_apart = np.logical_or.accumulate(length(second - first[-1]) > 0.1)
    return np.concatenate([first, second[is_apart]])


def _follow(route: Floats, origin: Floats, distances_m: Floats) -> Floats:
    """The agent's moves, if it keeps its offset from the route's start while that goes these distances."""
    distances_m = np.concatenate([[0], distances_m])
    points = along(route, distances_m)
    courses = direction(along(route, distances_m + _TANGENT_M) - along(route, distances_m - _TANGENT_M))
    return np.asarray(points + rotate(origin - points[0], courses - courses[0]) - origin)[1:]
