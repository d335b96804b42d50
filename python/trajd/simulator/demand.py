"""Who drives and walks where, and in what manner. Every driver has parameters of their own."""

from dataclasses import dataclass
from pathlib import Path
from xml.etree.ElementTree import Element, ElementTree

import numpy as np
from numpy.random import Generator

from trajd.geometry import arc_lengths
from trajd.simulator.layouts import Edge, Layout
from trajd.simulator.network import Network, edge_id
from trajd.simulator.programs import add

DEMAND_FILE = "demand.xml"
TOP_SPEED_MPS = 45
_LATE_BRAKER_CHANCE = 0.25  # EIDM always eases off early, and some people keep their speed until they must brake.


@dataclass(frozen=True)
class Kind:
    type: str  # as trajd names it
    sumo_class: str
    length_m: float
    width_m: float
    acceleration: float  # m/s2
    top_speed: float


_KINDS = (
    Kind("vehicle", "passenger", 4.6, 1.8, 1.7, TOP_SPEED_MPS),
    Kind("vehicle", "truck", 9.0, 2.4, 1.0, 27),
    Kind("bus", "bus", 12.0, 2.5, 1.0, 27),
    Kind("motorcyclist", "motorcycle", 2.2, 0.9, 2.2, TOP_SPEED_MPS),
    Kind("cyclist", "bicycle", 1.7, 0.65, 0.9, 5.5),
)


class Demand:
    def __init__(self, layout: Layout, network: Network, duration_s: float, rng: Generator) -> None:
        self.types: list[str] = []  # by traveller, whose id in SUMO is its index
        self.lengths_m: list[float] = []
        self._layout, self._rng, self._duration_s = layout, rng, duration_s
        self._lane_m = {lane.road: float(arc_lengths(lane.centre)[-1]) for lane in network.lanes.values()}
        self._root = Element("additional")
        self._departures: list[tuple[float, Element]] = []
        self._temper = rng.lognormal(0, 0.2)  # how briskly people drive here
        self._shares = np.array(
            [1, 0.04, 0.02, 0.025, rng.choice([0.005, 0.15], p=[0.7, 0.3]) * (layout.kind != "motorway")]
        )
        if layout.kind == "motorway":
            self._motorway()
        elif layout.kind == "circuit":
            self._laps()
        else:
            self._streets()
            self._pedestrians()

    def write(self, folder: Path) -> None:
        self._root.extend(element for _, element in sorted(self._departures, key=lambda each: each[0]))
        ElementTree(self._root).write(folder / DEMAND_FILE)

    def _streets(self) -> None:
        rng, layout = self._rng, self._layout
        headway_s = rng.lognormal(np.log(9), 0.5)
        for entry in layout.entries:
            each_s = max(headway_s * rng.lognormal(0, 0.4) / entry.profile.lanes**0.7, 2)
            each_s /= 1.5 if entry.profile.priority == 4 else 1
            for depart_s in rng.uniform(-10, self._duration_s - 15, rng.poisson(self._duration_s / each_s)):
                place = {"departPos": "random"} if depart_s < 0 else {}
                self._drive(entry, max(depart_s, 0.0), {"departSpeed": "max", "departLane": "best", **place})
        for _ in range(rng.poisson(0.7)):  # Someone crawls for a while, as in a yard or in search of a place to park.
            edge, speed = layout.edges[rng.integers(len(layout.edges))], np.exp(rng.uniform(np.log(0.2), np.log(4)))
            name, start_m = edge_id(layout, edge), rng.random() * self._lane_m[edge_id(layout, edge)] * 0.8
            trip = {"from": name, "to": name, "departPos": start_m, "departSpeed": "desired", "departLane": "first"}
            trip["arrivalPos"] = min(start_m + 30 * speed, self._lane_m[name] - 0.1)
            self._vehicle(_KINDS[0], rng.uniform(0, self._duration_s - 25), trip, speed)

    def _motorway(self) -> None:
        """Free flow, or waves of stop and go that start at the far end."""
        rng, layout = self._rng, self._layout
        limit = layout.edges[0].profile.speed
        jammed = rng.random() < (0.75 if limit < 30 else 0.15)
        speed = rng.uniform(2.5, min(limit, 18)) if jammed else 0.85 * limit
        headway_s = 1.3 + 8 / speed if jammed else rng.uniform(2, 9)
        for edge in layout.edges:
            for lane in range(edge.profile.lanes):
                start = {"departLane": lane, "departSpeed": min(speed, 0.8 * edge.profile.speed)}
                gaps_m = speed * headway_s * (1 + rng.exponential(0.25, 100))
                for at_m in gaps_m.cumsum()[gaps_m.cumsum() < self._lane_m[edge_id(layout, edge)] - 30]:
                    self._drive(edge, 0.0, {**start, "departPos": at_m})
                if edge in layout.entries:
                    times_s = (
                        headway_s * (0.6 + rng.exponential(0.5 if edge.profile.priority > 1 else 1.2, 99))
                    ).cumsum()
                    for depart_s in times_s[times_s < self._duration_s - 10]:
                        self._drive(edge, depart_s, {"departLane": lane, "departSpeed": "avg"})
        for lane in range(layout.exits[0].profile.lanes * jammed):
            name = f"{edge_id(layout, layout.exits[0])}_{lane}"
            sign = add(self._root, "variableSpeedSign", {"id": name, "lanes": name})
            for time_s in np.r_[0, rng.uniform(5, 20, 12).cumsum()]:
                add(sign, "step", {"time": time_s, "speed": min(speed * rng.lognormal(-0.1, 0.5), limit)})

    def _laps(self) -> None:
        names = [edge_id(self._layout, edge) for edge in self._layout.edges]
        for first in self._rng.permutation(len(names))[: self._rng.integers(1, 4)]:
            laps = (names * 20)[first:]
            self._vehicle(_KINDS[0], 0.0, {"from": laps[0], "via": " ".join(laps[1:-1]), "to": laps[-1]}, TOP_SPEED_MPS)

    def _drive(self, entry: Edge, depart_s: float, start: dict[str, object]) -> None:
        rng, layout = self._rng, self._layout
        # Most keep to the main road. Trips that turn out to have no route are dropped by SUMO.
        odds = np.array(
            [(1 + 2 * (each.profile.priority > 3)) * (each.end is not entry.start) for each in layout.exits]
        )
        odds = odds * [1 + (each.profile.priority == entry.profile.priority) for each in layout.exits]
        if layout.kind == "winding road":
            odds = np.array([each.end is not entry.start for each in layout.exits])
        if not odds.any():
            return
        goal = entry if entry in layout.exits else layout.exits[rng.choice(len(odds), p=odds / odds.sum())]
        if layout.ring and rng.random() < 0.05:
            goal = next(each for each in layout.exits if each.end is entry.start)
        kind = _KINDS[rng.choice(len(_KINDS), p=self._shares / self._shares.sum())]
        trip = {"from": edge_id(layout, entry), "to": edge_id(layout, goal), **start}
        top_speed = kind.top_speed
        if kind.type == "cyclist":
            top_speed *= rng.lognormal(-0.1, 0.22)
            trip["departPos"] = 0.5 * self._lane_m[edge_id(layout, entry)]
        if isinstance(speed := trip["departSpeed"], float):
            trip["departSpeed"] = min(speed, 0.95 * top_speed)
        element = self._vehicle(kind, depart_s, trip, top_speed)
        chance = {"motorway": 0.003, "winding road": 0.2}.get(layout.kind, 0.035)
        if depart_s and kind.type != "cyclist" and rng.random() < chance * (1 + 5 * (kind.type == "bus")):
            name = edge_id(layout, entry if rng.random() < 0.4 else goal)  # It stops in its lane for a while.
            at_m = self._lane_m[name] * (rng.uniform(0.65, 0.9) if name == trip["from"] else rng.uniform(0.2, 0.6))
            add(element, "stop", {"edge": name, "endPos": at_m, "duration": rng.uniform(4, 35)})

    def _vehicle(self, kind: Kind, depart_s: float, trip: dict[str, object], top_speed: float) -> Element:
        rng, length_m = self._rng, kind.length_m * self._rng.uniform(0.87, 1.13)
        driver = {
            "vClass": kind.sumo_class,
            "length": length_m,
            "width": kind.width_m,
            "maxSpeed": top_speed,
            "desiredMaxSpeed": 2.0 * top_speed,
            "speedFactor": float(np.clip(rng.normal(1, 0.13), 0.6, 1.4)),
            "speedDev": 0,
            "carFollowModel": "EIDM",
            "accel": kind.acceleration * self._temper * rng.lognormal(0, 0.25),
            "decel": min(1.6 * self._temper * rng.lognormal(0, 0.3), 4.0),
            "tau": rng.uniform(0.7, 1.7),
            "minGap": rng.uniform(1.2, 4) * min(length_m / 4, 1),
            "startupDelay": rng.exponential(0.4),
            "tpreview": rng.uniform(3, 7),
            "maxSpeedLat": rng.uniform(0.6, 1.3),
            "lcAccelLat": rng.uniform(0.4, 1.0),
            "lcAssertive": rng.uniform(1, 2.5),
            "lcSpeedGain": rng.lognormal(-1.2, 1),
            "lcKeepRight": rng.choice([0.0, 0.5], p=[0.7, 0.3]),
            "lcMaxSpeedLatStanding": 0,
            "lcMaxSpeedLatFactor": 0.25,
            "latAlignment": "right" if kind.type == "cyclist" else "center",
            "impatience": rng.uniform(0, 0.8),
            "jmTimegapMinor": rng.uniform(0.3, 2),
            "jmStoplineGap": rng.uniform(0.2, 3),
            "jmDriveAfterYellowTime": rng.uniform(0, 2),
        }
        if self._layout.kind != "motorway" and rng.random() < _LATE_BRAKER_CHANCE:
            driver |= {"carFollowModel": "Krauss", "sigma": 0, "decel": rng.uniform(1.3, 3.4)}
            driver |= {"accel": 0.7 * kind.acceleration * self._temper * rng.lognormal(0, 0.3)}
        add(self._root, "vType", {"id": f"t{len(self.types)}", **driver})
        return self._depart("trip", kind.type, length_m, depart_s, trip)

    def _pedestrians(self) -> None:
        """They start near one end of a pavement, and walk to another."""
        rng, layout = self._rng, self._layout
        edges = [each for each in layout.edges if each.profile.pavement and each not in layout.ring]
        for _ in range(rng.poisson(rng.choice([3, 12])) if edges else 0):
            ends = [edges[each] for each in rng.integers(len(edges), size=2)]
            names = [edge_id(layout, each) for each in ends]
            start_m, end_m = (
                np.clip(
                    self._lane_m[name] * (edge in layout.entries) + away_m * (-1) ** (edge in layout.entries),
                    0.1,
                    self._lane_m[name] - 0.1,
                )
                for edge, name, away_m in zip(ends, names, (rng.uniform(3, 25), 30.0), strict=True)
            )
            speed = 1.35 * rng.lognormal(0, 0.16)
            walker = {"vClass": "pedestrian", "desiredMaxSpeed": speed, "speedDev": 0, "impatience": rng.random()}
            add(self._root, "vType", {"id": f"t{len(self.types)}", **walker})
            person = self._depart(
                "person", "pedestrian", 0.0, rng.uniform(0, self._duration_s - 30), {"departPos": start_m}
            )
            add(person, "walk", {"from": names[0], "to": names[1], "arrivalPos": end_m})

    def _depart(self, tag: str, type_name: str, length_m: float, depart_s: float, trip: dict[str, object]) -> Element:
        number = len(self.types)
        element = add(Element("parent"), tag, {"id": number, "type": f"t{number}", "depart": depart_s, **trip})
        self._departures.append((depart_s, element))
        self.types.append(type_name)
        self.lengths_m.append(length_m)
        return element
