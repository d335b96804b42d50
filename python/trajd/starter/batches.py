"""Training batches, cut from simulated sites."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from trajd.arrays import Floats
from trajd.data.model_file import Hyper
from trajd.geometry import length, rotate, unit
from trajd.qcnet.graph import Graph, build_graph
from trajd.qcnet.polygons import Polygons
from trajd.simulator.motion import NOW, PAST_STEPS, STEP_S, Motion
from trajd.simulator.scenes import draw_scenes
from trajd.simulator.simulation import Site
from trajd.simulator.tracker import observe
from trajd.simulator.windows import straighten

_SITES_APART_M = 10_000.0
_LEFT_HAND_CHANCE, _LIVE_CHANCE, _STRAIGHT_CHANCE = 0.25, 0.75, 0.6
# Those who wait or keep off the lanes are quickly learned, so only some are forecast, and count for the rest.
_WAITING_KEPT, _OFF_LANE_KEPT = 0.35, 0.65
_ROUTE_POINTS = 96


@dataclass(frozen=True, eq=False)
class Batch:
    """The network's input, and the truth in the observed frame of each agent that is forecast."""

    graph: Graph
    future: Tensor  # [agents][steps][2]
    velocity: Tensor  # [agents][2], as observed
    parked: Tensor  # [agents]
    weight: Tensor  # [agents]: how many agents each stands for
    route_points: Tensor  # [agents][points][x, y, normal x, normal y]: the middles of the lanes that are open to it
    on_map: Tensor  # [agents]: whether it follows the lanes, and has a map that shows them
    dynamics: Tensor  # [encoded states][speed, acceleration, yaw rate]
    shapes: Tensor  # [polygons][x, y, cos, sin]: the last centreline segment, in the polygon's frame

    def to(self, device: torch.device) -> "Batch":
        return Batch(*(getattr(self, each.name).to(device) for each in fields(self)))


def make_batch(
    hyper: Hyper, sites: Sequence[Site], agents_each: int, has_maps: Sequence[bool], surprises: bool, rng: Generator
) -> Batch:
    """Takes about `agents_each` agents from each site, at moments that do not see each other but share its map."""
    motions, maps, worlds, route_points, off_lane = [], [], [], [], []
    for place, (site, has_map) in enumerate(zip(sites, has_maps, strict=True)):
        motion, moments = draw_scenes(site, agents_each, surprises, rng)
        polygons = site.maps[rng.integers(len(site.maps))]
        apart_m = length(polygons.poses[:, None, :2] - motion.poses[:, NOW, :2])
        polygons = polygons[np.asarray((apart_m < hyper.pl2m_radius).any(axis=1)) & has_map]
        off_lane.append(motion.lane < 0)
        if not has_map:  # It should then expect mostly straight roads, and not take noise for a turn.
            motion = straighten(motion, (motion.lane >= 0) & (rng.random(len(moments)) < _STRAIGHT_CHANCE))
            motion = replace(motion, lane=np.full_like(motion.lane, -1))
        # The same site serves at another size, and mirrored for left-hand traffic.
        size, side = rng.lognormal(0, 0.05), -1 if rng.random() < _LEFT_HAND_CHANCE else 1
        scale, shift = np.array([size, side * size, side]), np.array([place * _SITES_APART_M, 0, 0])
        route_points.append(_route_points(site, motion) * scale)
        motions.append(replace(motion, poses=motion.poses * scale + shift))
        maps.append(_transformed(polygons, scale, shift))
        worlds.append(moments)
    motion, polygons = Motion.join(motions), Polygons.join(maps)

    tracks = replace(observe(motion, rng), is_live=bool(rng.random() < _LIVE_CHANCE))
    # Futures start from the true position, so that a box that has drifted is not forecast to drift back.
    future = motion.poses[:, PAST_STEPS:, :2] - motion.poses[:, NOW, None, :2]
    waits = (length(future[:, -1]) < 0.3) & ~motion.parked
    kept = np.where(waits, _WAITING_KEPT, np.where(np.concatenate(off_lane), _OFF_LANE_KEPT, 1.0))
    (decoded,) = np.nonzero(motion.has_future & (rng.random(len(kept)) < kept))
    heading, route_point = tracks.heading[decoded, -1, None], np.concatenate(route_points)[decoded]
    normal = unit(route_point[..., 2] + np.pi / 2 - heading)
    return Batch(
        graph=build_graph(hyper, polygons, tracks, decoded, worlds=np.concatenate(worlds)),
        future=_tensor(rotate(future[decoded], -heading)),
        velocity=_tensor(rotate(tracks.velocity[decoded, -1], -heading[:, 0])),
        parked=torch.tensor(motion.parked[decoded]),
        weight=_tensor(1 / kept[decoded]),
        route_points=_tensor(np.dstack([rotate(route_point[..., :2], -heading), normal])),
        on_map=torch.tensor(motion.lane[decoded] >= 0),
        dynamics=_tensor(_dynamics(motion)[tracks.present[:, -2] | tracks.is_live]),
        shapes=_tensor(_shapes(polygons)),
    )


def _transformed(polygons: Polygons, scale: Floats, shift: Floats) -> Polygons:
    poses, points = polygons.poses * scale + shift, polygons.points * np.r_[scale, scale[0]] + np.r_[shift, 0]
    point_kinds, links = polygons.point_kinds.copy(), polygons.links.copy()
    if scale[2] < 0:  # Left and right change places.
        point_kinds[:, 2] = np.array([1, 0, 2])[point_kinds[:, 2]]
        links[:, 2] = np.array([0, 1, 2, 4, 3])[links[:, 2]]
    return Polygons(poses, polygons.kinds, points, point_kinds, links)


def _route_points(site: Site, motion: Motion) -> Floats:
    """[agents][points][x, y, heading], from the agent's position: of the open lanes, those nearest to its path."""
    start, middle = motion.poses[:, NOW, :2], motion.poses[:, PAST_STEPS + 35, :2]
    is_open = site.leads_to[motion.lane][:, site.point_lanes]
    away_m = np.where(is_open, length(site.lane_points[:, :2] - middle[:, None]), np.inf)
    nearest = away_m.argsort(axis=1)[:, np.arange(_ROUTE_POINTS) % away_m.shape[1]]
    nearest = np.where(np.take_along_axis(is_open, nearest, axis=1), nearest, nearest[:, :1])
    return np.asarray(site.lane_points[nearest] - np.column_stack([start, np.zeros(len(start))])[:, None])


def _dynamics(motion: Motion) -> Floats:
    poses = motion.poses[:, NOW - 3 : NOW + 1]
    speed = (np.diff(poses[..., :2], axis=1) * unit(poses[:, 1:, 2])).sum(axis=-1) / STEP_S
    rates = np.column_stack([(speed[:, 2] - speed[:, 0]) / 2, poses[:, 3, 2] - poses[:, 2, 2]]) / STEP_S
    return np.column_stack([speed[:, 2], rates.clip(-4, 4)])


def _shapes(polygons: Polygons) -> Floats:
    last = polygons.points[polygons.point_kinds[:, 0].searchsorted(np.arange(len(polygons.poses)), "right") - 1]
    heading = polygons.poses[:, 2]
    return np.column_stack([rotate(last[:, :2] - polygons.poses[:, :2], -heading), unit(last[:, 2] - heading)])


def _tensor(values: Floats) -> Tensor:
    return torch.from_numpy(values.astype(np.float32))
