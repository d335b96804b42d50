"""Training batches, cut from simulated scenes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from trajd.arrays import Floats
from trajd.data.model_file import Hyper
from trajd.data.tracks import Tracks
from trajd.geometry import length, rotate, unit
from trajd.qcnet.graph import Graph, build_graph
from trajd.qcnet.polygons import Polygons
from trajd.simulator.drivers import open_routes
from trajd.simulator.motion import STEP_S, WORLDS, Motion
from trajd.simulator.routes import Routes
from trajd.simulator.simulation import Simulation
from trajd.simulator.tracker import observe

_SCENES_APART_M = 10_000.0
_ROUTE_POINTS_M = np.arange(0, 130, 2.5)


@dataclass(frozen=True, eq=False)
class Batch:
    """The network's input, and the truth in each agent's observed frame."""

    graph: Graph
    tracks: Tracks
    futures: Tensor  # [agents][futures][points][2]
    parked: Tensor  # [agents]
    route_points: Tensor  # [agents][points][x, y, normal x, normal y]: the middles of the routes that are open to it
    on_map: Tensor  # [agents]: whether it follows a route, and has a map that shows it
    dynamics: Tensor  # [agents][speed, acceleration, yaw rate]
    shapes: Tensor  # [polygons][x, y, cos, sin]: the last centreline segment, in the polygon's frame


def make_batch(
    hyper: Hyper, simulations: Sequence[Simulation], agents_each: int, no_map_chance: float, rng: Generator
) -> Batch:
    """Takes whole worlds from each simulation, until it has about `agents_each` agents."""
    motions, maps, route_points, on_map = [], [], [], []
    for place, simulation in enumerate(simulations):
        order = rng.permutation(WORLDS)
        sizes = np.bincount(simulation.motion.world, minlength=WORLDS)[order]
        motion = simulation.motion[np.isin(simulation.motion.world, order[sizes.cumsum() - sizes / 2 < agents_each])]
        shift = np.array([place * _SCENES_APART_M, 0.0])
        # A world that is moved away from its town has no map.
        has_map = (rng.random(WORLDS) >= no_map_chance)[motion.world]
        moved = shift + np.outer(~has_map, [0, _SCENES_APART_M])
        position, futures = motion.position + moved[:, None], motion.futures + moved[:, None, None]
        motions.append(replace(motion, position=position, futures=futures))
        route_points.append(_route_points(simulation.routes, motion))
        on_map.append(has_map & (motion.route >= 0))
        polygons = simulation.polygons
        apart_m = length(polygons.poses[:, None, :2] - motion.position[has_map, -1])
        polygons = polygons[np.asarray((apart_m < hyper.pl2m_radius).any(axis=1))]
        poses, points = polygons.poses + np.r_[shift, 0], polygons.points + np.r_[shift, 0, 0]
        maps.append(replace(polygons, poses=poses, points=points))
    motion, polygons, route_point = Motion.join(motions), Polygons.join(maps), np.concatenate(route_points)

    tracks = observe(motion, rng)
    heading = tracks.heading[:, -1, None]
    # Futures start from the true position, so that a box that has drifted is not forecast to drift back.
    futures = rotate(motion.futures - motion.position[:, -1, None, None], -heading[..., None])
    speed = (np.diff(motion.position[:, -4:], axis=1) * unit(motion.heading[:, -3:])).sum(axis=-1) / STEP_S
    rates = np.column_stack([(speed[:, 2] - speed[:, 0]) / 2, motion.heading[:, -1] - motion.heading[:, -2]]) / STEP_S
    return Batch(
        graph=build_graph(hyper, polygons, tracks, np.arange(len(heading)), worlds=motion.world),
        tracks=tracks,
        futures=_tensor(futures),
        parked=torch.tensor(motion.parked),
        route_points=_tensor(
            np.dstack([rotate(route_point[..., :2], -heading), unit(route_point[..., 2] + np.pi / 2 - heading)])
        ),
        on_map=torch.tensor(np.concatenate(on_map)),
        dynamics=_tensor(np.column_stack([speed[:, 2], rates])),
        shapes=_tensor(_shapes(polygons)),
    )


def _route_points(routes: Routes, motion: Motion) -> Floats:
    """[agents][points][x, y, heading], from the agent's position."""
    route = np.maximum(motion.route, 0)
    choices, fits = open_routes(routes, route, motion.route_m)
    choices = np.where(fits, choices, route[:, None])
    position, heading = routes.pose(choices[..., None], motion.route_m[:, None, None] + _ROUTE_POINTS_M)
    route_point = np.concatenate([position - motion.position[:, -1, None, None], heading[..., None]], axis=-1)
    return route_point.reshape(len(route), choices.shape[1] * len(_ROUTE_POINTS_M), 3)


def _shapes(polygons: Polygons) -> Floats:
    last = polygons.points[polygons.point_kinds[:, 0].searchsorted(np.arange(len(polygons.poses)), "right") - 1]
    heading = polygons.poses[:, 2]
    return np.column_stack([rotate(last[:, :2] - polygons.poses[:, :2], -heading), unit(last[:, 2] - heading)])


def _tensor(values: Floats) -> Tensor:
    return torch.from_numpy(values.astype(np.float32))
