"""Makes up the roads of one site, for right-hand traffic: junctions, a roundabout, a motorway, bends or a circuit."""

from dataclasses import dataclass, field, replace
from itertools import pairwise

import numpy as np
from numpy.random import Generator

from trajd.arrays import Floats
from trajd.geometry import direction, offset, unit


@dataclass(eq=False)
class Node:
    position: Floats
    control: str = "priority"  # one of SUMO's types of node
    corner_m: float = 0.0  # the kerbs' radius; 0 where a road only carries on


@dataclass(frozen=True)
class Profile:
    """A road's cross-section."""

    lanes: int
    lanes_back: int
    width_m: float
    speed: float
    priority: int = 1
    median_m: float = 0.0
    bike_lane: bool = False
    pavement: bool = False

    def reversed(self) -> "Profile":
        return replace(self, lanes=self.lanes_back, lanes_back=self.lanes)


@dataclass(frozen=True, eq=False)
class Edge:
    """One direction of a road. Its lanes lie to the right of `line`."""

    start: Node
    end: Node
    line: Floats
    profile: Profile


@dataclass(eq=False)
class Layout:
    kind: str
    reach_m: float = 110.0  # how far from a centre traffic is worth watching
    centres: list[Floats] = field(default_factory=list)
    edges: list[Edge] = field(default_factory=list)
    ring: list[Edge] = field(default_factory=list)
    entries: list[Edge] = field(default_factory=list)
    exits: list[Edge] = field(default_factory=list)

    def road(self, start: Node, end: Node, line: Floats, profile: Profile, flare_m: Floats | float = 0) -> list[Edge]:
        """Adds an edge for each direction that has lanes. `flare_m` widens the median at each vertex."""
        apart_m = np.broadcast_to((profile.median_m + flare_m) / 2, len(line))
        both = (
            Edge(start, end, offset(line, -apart_m), profile),
            Edge(end, start, offset(line, apart_m)[::-1], profile.reversed()),
        )
        added = [each for each in both if each.profile.lanes]
        self.edges += added
        return added

    def arm(self, start: Node, line: Floats, profile: Profile, flare_m: Floats | float = 0) -> None:
        """Adds a road that leads out of the site."""
        for edge in self.road(start, Node(line[-1]), line, profile, flare_m):
            (self.exits if edge.start is start else self.entries).append(edge)


def draw_layout(rng: Generator) -> Layout:
    kinds = (_junctions, _roundabout, _motorway, _winding_road, _circuit)
    return kinds[rng.choice(len(kinds), p=[0.45, 0.29, 0.14, 0.07, 0.05])](rng)


def _line(start: Floats, heading: float, curvature: Floats) -> Floats:
    """A vertex every 2 m."""
    moves = 2 * unit(heading + 2 * (curvature.cumsum() - curvature / 2))
    return np.concatenate([[start], start + moves.cumsum(axis=0)])


def _street(start: Floats, heading: float, length_m: float, rng: Generator) -> Floats:
    metres = np.arange(0, length_m, 2)
    curvature = np.full(len(metres), rng.normal(0, 0.0004))
    if rng.random() < 0.35:
        span_m = rng.uniform(12, 50)
        bend = np.exp(-(((metres - rng.uniform(15, 100)) / span_m) ** 2))
        curvature += bend * np.clip(rng.normal(0, 0.25), -0.4, 0.4) / span_m
    return _line(start, heading, curvature)


def _town_profile(major_chance: float, pavement: bool, rng: Generator) -> Profile:
    major = rng.random() < major_chance
    lanes = [int(rng.choice([1, 2, 3], p=[0.2, 0.6, 0.2])) if major else 1] * 2
    if major and rng.random() < 0.3:
        lanes[rng.integers(2)] = int(rng.integers(1, 4))
    return Profile(
        lanes=lanes[0],
        lanes_back=lanes[1],
        width_m=rng.uniform(2.9, 3.8) if major else rng.uniform(2.8, 4.8),
        speed=rng.uniform(9, 17) + 6 * (rng.random() < 0.08) if major else rng.uniform(5.5, 13),
        priority=2 + major,
        median_m=rng.uniform(1, 8) if rng.random() < 0.08 + 0.3 * major else 0.0,
        bike_lane=rng.random() < 0.15,
        pavement=pavement,
    )


def _junctions(rng: Generator) -> Layout:
    """One to three crossings and T-junctions along a street."""
    layout, pavement = Layout("town"), rng.random() < 0.65
    main = replace(_town_profile(0.45, pavement, rng), priority=4)
    node, heading = Node(np.zeros(2)), 0.0
    _approach(layout, node, np.pi, main.reversed(), rng)
    count = int(rng.choice([1, 2, 3], p=[0.5, 0.35, 0.15]))
    for number in range(count):
        cross = _town_profile(0.3, pavement, rng)
        if rng.random() < (0.15, 0.5, 0.9)[(main.lanes > 1) + (cross.lanes > 1)]:
            node.control = "traffic_light"
        else:
            controls = ["priority", "priority_stop", "allway_stop", "right_before_left"]
            node.control = str(rng.choice(controls, p=[0.4, 0.25, 0.28, 0.07]))
        node.corner_m = rng.uniform(3, 12)
        layout.centres.append(node.position)
        skew = np.clip(rng.normal(0, 0.35 if rng.random() < 0.3 else 0.05), -0.6, 0.6)
        missing = rng.choice([0, 1, 2, 3], p=[0.55, 0.18, 0.09, 0.18])
        if missing in (0, 2) and rng.random() < 0.15:
            cross = replace(cross, lanes_back=0)
        for place, profile in ((1, cross), (3, cross.reversed())):
            if place != missing:
                _approach(layout, node, heading + place * np.pi / 2 + skew + rng.normal(0, 0.04), profile, rng)
        heading += rng.normal(0, 0.06)
        if missing == 2:
            break
        if number == count - 1:
            _approach(layout, node, heading, main, rng)
        else:
            line = _street(node.position, heading, rng.uniform(45, 120), rng)
            behind, node, heading = node, Node(line[-1]), float(direction(line[-1] - line[-2]))
            layout.road(behind, node, line, main)
    return layout


def _approach(layout: Layout, node: Node, heading: float, profile: Profile, rng: Generator) -> None:
    """An arm of a junction, which may gain a turning lane on its way in."""
    line = _street(node.position, heading, 110 + 6 * profile.speed, rng)
    if profile.lanes_back and profile.speed > 9 and rng.random() < 0.25:
        cut = int(rng.integers(20, 40))
        opening = Node(line[cut], corner_m=rng.uniform(4, 10))
        layout.road(node, opening, line[: cut + 1], replace(profile, lanes_back=profile.lanes_back + 1))
        node, line = opening, line[cut:]
    layout.arm(node, line, profile)


def _roundabout(rng: Generator) -> Layout:
    layout = Layout("roundabout", 90.0, [np.zeros(2)])
    radius_m = float(np.clip(rng.lognormal(np.log(15), 0.38), 8, 45))
    lanes = 1 + (radius_m > 15 and rng.random() < 0.3)
    speed = min(np.sqrt(radius_m * rng.uniform(1.4, 3.3)), 11)
    pavement = rng.random() < 0.3
    ring = Profile(lanes, 0, rng.uniform(3.6, 6.0 - 0.7 * lanes), speed, priority=9, pavement=pavement)
    arms = min(int(rng.choice([2, 3, 4, 5, 6], p=[0.06, 0.27, 0.5, 0.11, 0.06])), int(radius_m / 4 + 1.6))
    angles = (np.arange(arms) + rng.uniform(-0.13, 0.13, arms)) * 2 * np.pi / arms
    control = "priority_stop" if rng.random() < 0.15 else "priority"
    corner_m = rng.uniform(3, 3 + 1.6 * radius_m / arms)
    nodes = [Node(radius_m * unit(angle), control, corner_m) for angle in angles]
    island_m = radius_m - lanes * ring.width_m / 2
    for (start, end), (first, last) in zip(
        pairwise([*nodes, nodes[0]]), pairwise([*angles, angles[0] + 2 * np.pi]), strict=True
    ):
        layout.ring += layout.road(start, end, island_m * unit(np.linspace(first, last, 16)), ring)
    for node, angle in zip(nodes, angles, strict=True):
        wide = 1 + (lanes > 1 and rng.random() < 0.6)
        profile = Profile(wide, wide, rng.uniform(3.1, 4.6), rng.uniform(6.5, 14), pavement=pavement)
        line = _street(node.position, angle + rng.normal(0, 0.13), 150, rng)
        splitter_m = rng.uniform(0.5, 2.2 * radius_m / arms) * np.exp(-np.arange(len(line)) / rng.uniform(3, 10))
        layout.arm(node, line, profile, splitter_m)
    return layout


def _motorway(rng: Generator) -> Layout:
    """A carriageway with an on-ramp, an off-ramp, both, or a lane that ends."""
    speed = rng.choice([rng.uniform(9, 20), rng.uniform(20, 30), rng.uniform(30, 42)], p=[0.35, 0.35, 0.3])
    layout = Layout("motorway", 90 + 2 * speed)
    lanes = int(rng.choice([1, 2, 3, 4], p=[0.4, 0.4, 0.2, 0] if speed < 20 else [0.05, 0.4, 0.35, 0.2]))
    profile = Profile(lanes, 0, rng.uniform(3.2, 3.9), speed, priority=9)
    joins, leaves = rng.random() < 0.65, rng.random() < 0.35
    cuts = np.cumsum([0, 40 + 3 * speed, rng.uniform(1.5, 4) * speed, 40 + 2 * speed, 30 + 2 * speed]).astype(int)
    line = _line(np.zeros(2), 0, np.full(cuts[-1], rng.normal(0, 0.5 / speed**2)))
    nodes = [Node(line[cut]) for cut in cuts]
    counts = [lanes + (not joins and not leaves), lanes + 1, lanes, lanes]
    for (start, end), (first, last), count in zip(pairwise(nodes), pairwise(cuts), counts, strict=True):
        layout.road(start, end, line[first : last + 1], replace(profile, lanes=count))
    layout.entries, layout.exits = layout.edges[:1], layout.edges[-1:]
    layout.centres += [line[cuts[1]], line[(cuts[1] + cuts[2]) // 2], line[cuts[2]]]
    nodes[1].corner_m, nodes[2].corner_m = rng.uniform(4, 15, 2)
    if not leaves and rng.random() < 0.5:
        nodes[2].control = "zipper"
    ramp = replace(profile, lanes=1, speed=speed * rng.uniform(0.6, 0.9), priority=1)
    away_m = lanes * profile.width_m + (np.arange(cuts[1]) / rng.uniform(0.4, 1.0) / speed) ** 1.7 + 0.2
    if joins:
        beside = offset(line[1 : cuts[1] + 1], -away_m[::-1])
        layout.entries += layout.road(Node(beside[0]), nodes[1], beside, ramp)
    if leaves:
        beside = offset(line[cuts[2] :][: cuts[1]], -away_m)
        layout.exits += layout.road(nodes[2], Node(beside[-1]), beside, ramp)
    return layout


def _winding_road(rng: Generator) -> Layout:
    """Straights, bends and loops, each at the speed that its radius allows."""
    layout = Layout("winding road", 130.0)
    profile = Profile(1, int(rng.random() < 0.5), rng.uniform(3, 4), rng.uniform(7, 26))
    sideways = rng.uniform(1.5, 3.2)  # m/s2
    first = node = Node(np.zeros(2))
    heading = 0.0
    for piece in range(7):
        curvature = np.zeros(int(rng.uniform(5, 40)) if 0 < piece < 6 else int(40 + 2 * profile.speed))
        if piece % 2:
            radius_m = profile.speed * 4 * rng.lognormal(-0.5, 0.7) + 8
            turn = min(rng.uniform(0.5, 5.5), 170 / radius_m)
            curvature = np.full(int(turn * radius_m / 2) + 2, rng.choice([-1, 1]) / radius_m)
        line = _line(node.position, heading, curvature)
        behind, node, heading = node, Node(line[-1]), heading + 2 * curvature.sum()
        speed = min(profile.speed, np.sqrt(sideways / max(abs(curvature[0]), 1e-6)))
        layout.road(behind, node, line, replace(profile, speed=speed))
        layout.centres += [line[len(line) // 2]] * (piece % 2)
    layout.entries = [each for each in layout.edges if each.start in (first, node)]
    layout.exits = [each for each in layout.edges if each.end in (first, node)]
    return layout


def _circuit(rng: Generator) -> Layout:
    """A ring with no way out, round or with two straights. Beside roundabouts, it teaches to leave only by a lane."""
    radius_m, side = rng.lognormal(np.log(17), 0.35), rng.choice([-1, 1], p=[0.25, 0.75])
    half_straight_m = rng.uniform(3, 25) * (rng.random() < 0.35)
    layout = Layout("circuit", 150.0, [np.zeros(2)])
    profile = Profile(1, 0, rng.uniform(3, 5), np.sqrt(radius_m * rng.uniform(1.2, 3.2)))
    half = radius_m * unit(np.linspace(-np.pi / 2, np.pi / 2, 33))[: None if half_straight_m else -1] * [1, side]
    half[:, 0] += half_straight_m
    line = np.concatenate([half, -half, half[:1]])
    cuts = np.linspace(0, len(line) - 1, 5).astype(int)
    nodes = [Node(line[cut]) for cut in cuts[:-1]]
    for (start, end), (first, last) in zip(pairwise([*nodes, nodes[0]]), pairwise(cuts), strict=True):
        layout.road(start, end, line[first : last + 1], profile)
    return layout
