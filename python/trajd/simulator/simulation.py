"""One simulated site: its roads, its maps, and a minute or two of its traffic."""

import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.random import Generator

from trajd.arrays import Bools, Floats, Ints
from trajd.geometry import along, arc_lengths, direction, unit
from trajd.qcnet.polygons import Polygons
from trajd.simulator.bystanders import roam
from trajd.simulator.demand import Demand
from trajd.simulator.layouts import draw_layout
from trajd.simulator.motion import Motion
from trajd.simulator.network import Network, RoadLane, build_network
from trajd.simulator.survey import survey
from trajd.simulator.traffic import Traffic, run_traffic

_MAPS = 3
_ROAMERS = 100
_POINT_SPACING_M = 4.0


@dataclass(frozen=True, eq=False)
class Site:
    kind: str
    centres: Floats  # [centres][2]: where there is something to see
    reach_m: float
    maps: list[Polygons]  # the same roads in different styles
    traffic: Traffic
    roamers: Motion  # not yet placed
    kerbs: Floats  # [points][x, y, heading], with the road on the left
    crossings: Floats  # [crosswalks][2 ends][2]
    lane_points: Floats  # [points][x, y, heading]
    point_lanes: Ints  # [points]
    leads_to: Bools  # [lanes][lanes]: by driving on and changing lanes


def simulate(rng: Generator) -> Site:
    layout = draw_layout(rng)
    duration_s = 80.0 if layout.kind == "motorway" else 100.0
    with tempfile.TemporaryDirectory(prefix="trajkit-") as name:
        network = build_network(layout, Path(name), rng)
        demand = Demand(layout, network, duration_s, rng)
        traffic = run_traffic(network, demand, Path(name), duration_s, int(rng.integers(2**31)))
    lanes = list(network.lanes.values())
    points = [_points(lane) for lane in lanes]
    kerbs = [
        each + np.column_stack([unit(each[:, 2] - np.pi / 2) * lane.width_m / 2, np.zeros(len(each))])
        for lane, each in zip(lanes, points, strict=True)
        if not lane.right and not lane.in_junction
    ]
    return Site(
        kind=layout.kind,
        centres=np.array(layout.centres),
        reach_m=layout.reach_m,
        maps=[Polygons.of(survey(network, rng)) for _ in range(_MAPS)],
        traffic=traffic,
        roamers=roam(_ROAMERS, rng),
        kerbs=np.concatenate(kerbs),
        crossings=np.array([(each.edge1 + each.edge2)[[0, -1]] / 2 for each in network.crosswalks]).reshape(-1, 2, 2),
        lane_points=np.concatenate(points),
        point_lanes=np.repeat(np.arange(len(lanes)), [len(each) for each in points]),
        leads_to=_leads_to(network),
    )


def _points(lane: RoadLane) -> Floats:
    length_m = arc_lengths(lane.centre)[-1]
    count = int(np.ceil(length_m / _POINT_SPACING_M)) * (length_m > 0.8)
    at_m = (np.arange(count) + 0.5) * length_m / max(count, 1)
    return np.column_stack(
        [along(lane.centre, at_m), direction(along(lane.centre, at_m + 1) - along(lane.centre, at_m - 1))]
    )


def _leads_to(network: Network) -> Bools:
    places = {lane: place for place, lane in enumerate(network.lanes.values())}
    leads = np.eye(len(places), dtype=np.float32)
    for lane, place in places.items():
        leads[place, [places[each] for each in (*lane.successors, lane.left, lane.right) if each]] = 1
    for _ in range(5):
        leads = np.minimum(leads @ leads, 1)
    return np.asarray(leads > 0)
