"""Has netconvert build a layout's lanes, junctions, signals and crosswalks, and reads them back."""

from collections import defaultdict
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from xml.etree.ElementTree import Element, ElementTree, parse

import numpy as np
from numpy.random import Generator

from trajd.arrays import Floats
from trajd.geometry import arc_lengths, length, offset
from trajd.maps import Crosswalk
from trajd.simulator.layouts import Edge, Layout
from trajd.simulator.programs import add, run

NETWORK_FILE = "site.net.xml"


@dataclass(eq=False)
class RoadLane:
    """A lane from one node to the next, or through a node."""

    centre: Floats
    width_m: float
    road: str  # the lanes of one direction of a road share it
    is_bike_lane: bool
    in_junction: bool
    successors: list["RoadLane"] = field(default_factory=list)
    left: "RoadLane | None" = None
    right: "RoadLane | None" = None
    oncoming: "RoadLane | None" = None


@dataclass(frozen=True, eq=False)
class Network:
    lanes: dict[str, RoadLane]  # by SUMO's id
    crosswalks: list[Crosswalk]


def edge_id(layout: Layout, edge: Edge) -> str:
    return f"e{layout.edges.index(edge)}"


def build_network(layout: Layout, folder: Path, rng: Generator) -> Network:
    """Leaves NETWORK_FILE in `folder`."""
    _write_layout(layout, folder)
    options = {
        "node-files": "nodes.xml",
        "edge-files": "edges.xml",
        "output-file": NETWORK_FILE,
        "offset.disable-normalization": True,
        "no-turnarounds": True,
        "junctions.internal-link-detail": 12,
        "junctions.limit-turn-speed": rng.uniform(1.5, 3.2),  # m/s2 sideways
        "crossings.guess": rng.random() < 0.8,
        "crossings.guess.speed-threshold": 20,
        "default.crossing-width": rng.uniform(2.5, 4.5),
        "tls.cycle.time": rng.integers(36, 70),
        "tls.allred.time": rng.integers(1, 4),
        "tls.layout": "opposites" if rng.random() < 0.8 else "incoming",
        "tls.left-green.time": rng.choice([0, 7]),
    }
    run("netconvert", folder, options)
    tree = parse(folder / NETWORK_FILE)
    # Who must give way slows down until this near the line. A short distance gives a rolling stop.
    sight_m = rng.lognormal(np.log(9 if layout.ring else 3.5), 0.7)
    for connection in tree.iterfind("connection[@via]"):
        if connection.get("state") in ("m", "=") and layout.kind != "motorway":
            connection.set("visibility", f"{sight_m * rng.lognormal(0, 0.3):.2f}")
    for signal in tree.iterfind("tlLogic"):
        signal.set("offset", str(rng.integers(70)))
    tree.write(folder / NETWORK_FILE)
    return _read_network(tree.getroot(), layout)


def _write_layout(layout: Layout, folder: Path) -> None:
    ends = dict.fromkeys(node for edge in layout.edges for node in (edge.start, edge.end))
    ids = {node: f"n{place}" for place, node in enumerate(ends)}
    nodes, edges = Element("nodes"), Element("edges")
    for node, name in ids.items():
        x, y = node.position
        add(nodes, "node", {"id": name, "x": x, "y": y, "type": node.control, "radius": node.corner_m})
    for edge in layout.edges:
        profile = edge.profile
        attributes = {
            "id": edge_id(layout, edge),
            "from": ids[edge.start],
            "to": ids[edge.end],
            "shape": " ".join(f"{x:.3f},{y:.3f}" for x, y in edge.line),
            "numLanes": profile.lanes,
            "width": profile.width_m,
            "speed": profile.speed,
            "priority": profile.priority,
            "disallow": "pedestrian",
        }
        add(edges, "edge", attributes | _extras(edge))
    if layout.ring:
        ring = " ".join(edge_id(layout, edge) for edge in layout.ring)
        add(edges, "roundabout", {"nodes": " ".join(ids[edge.start] for edge in layout.ring), "edges": ring})
    ElementTree(nodes).write(folder / "nodes.xml")
    ElementTree(edges).write(folder / "edges.xml")


def _extras(edge: Edge) -> dict[str, object]:
    widths = {"sidewalkWidth": 2.5 * edge.profile.pavement, "bikeLaneWidth": 1.6 * edge.profile.bike_lane}
    return {name: width_m for name, width_m in widths.items() if width_m}


def _shape(lane: Element) -> Floats:
    line = np.array([vertex.split(",") for vertex in lane.attrib["shape"].split()], dtype=np.float64)
    return line.compress(np.r_[True, length(np.diff(line, axis=0)) > 0.02], axis=0)


def _read_network(root: Element, layout: Layout) -> Network:
    neighbours = defaultdict(set)
    for edge in root.iterfind("edge[@from]"):
        neighbours[edge.attrib["from"]].add(edge.attrib["to"])
        neighbours[edge.attrib["to"]].add(edge.attrib["from"])
    network, innermost = Network({}, []), {}
    for edge in root.iterfind("edge"):
        name, function = edge.attrib["id"], edge.get("function")
        in_junction = layout.kind != "motorway" and len(neighbours[name[1:].partition("_")[0]]) > 2
        side_by_side = []
        for lane in edge.iterfind("lane"):
            centre, width_m = _shape(lane), float(lane.get("width", 3.2))
            if function == "crossing" and arc_lengths(centre)[-1] > 1:
                sides = (offset(centre, side * width_m / 2) for side in (1, -1))
                network.crosswalks.append(Crosswalk(len(network.crosswalks), *sides))
            elif lane.get("allow") != "pedestrian":
                side_by_side.append(RoadLane(centre, width_m, name, lane.get("allow") == "bicycle", in_junction))
                network.lanes[lane.attrib["id"]] = side_by_side[-1]
        for right, left in pairwise(side_by_side):
            if length(right.centre[0] - left.centre[0]) > 1 and length(right.centre[-1] - left.centre[-1]) > 1:
                right.left, left.right = left, right
        if not function:
            innermost[edge.attrib["from"], edge.attrib["to"]] = side_by_side[-1]
    for (start, end), ours in innermost.items():
        theirs = innermost.get((end, start))
        if theirs and length(ours.centre[0] - theirs.centre[-1]) < ours.width_m + 0.5:
            ours.oncoming = theirs
    for link in (each.attrib for each in root.iterfind("connection")):
        before, after = f"{link['from']}_{link['fromLane']}", link.get("via", f"{link['to']}_{link['toLane']}")
        if before in network.lanes and after in network.lanes:
            network.lanes[before].successors.append(network.lanes[after])
    return network
