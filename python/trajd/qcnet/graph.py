"""Turns polygons and tracks into the network's inputs. All geometry is done here, in double."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from trajd.arrays import Bools, Floats, Ints
from trajd.data.model_file import Hyper
from trajd.data.tracks import Tracks
from trajd.geometry import polar, polar_velocity, wrap
from trajd.qcnet.polygons import Polygons

MAX_NEIGHBOURS = 300
_BLOCK_PAIRS = 1 << 16  # distances that a search holds at a time


@dataclass(frozen=True, eq=False)
class Edges:
    """Ordered by receiver."""

    source: Tensor  # [edges]
    receiver: Tensor  # [edges]
    values: Tensor  # [edges][3 or 4]
    receivers: int

    def first(self, receivers: int) -> "Edges":
        """The edges that end at the first few receivers."""
        end = int(torch.searchsorted(self.receiver, receivers))
        return Edges(self.source[:end], self.receiver[:end], self.values[:end], receivers)

    def to(self, device: torch.device) -> "Edges":
        return Edges(self.source.to(device), self.receiver.to(device), self.values.to(device), self.receivers)

    @cached_property
    def table(self) -> tuple[Tensor, Tensor]:
        """Each edge's cell in a padded table [receivers][most edges], and which of its cells are used."""
        counts = torch.bincount(self.receiver, minlength=self.receivers)
        width = max([1, *counts.tolist()])
        column = torch.arange(len(self.receiver), device=counts.device) - (counts.cumsum(0) - counts)[self.receiver]
        return self.receiver * width + column, torch.arange(width, device=counts.device) < counts[:, None]


@dataclass(frozen=True, eq=False)
class Graph:
    """The network's input. Valid states are listed newest first, so each layer computes a prefix of the list."""

    point_lengths: Tensor  # [points][1]
    point_kinds: Tensor  # [points][mark, side]
    polygon_kinds: Tensor  # [polygons][type, intersection]
    pt2pl: Edges
    pl2pl: Edges
    link_types: Tensor  # [pl2pl edges]
    motion: Tensor  # [states][4]
    state_types: Tensor  # [states]
    layer_states: list[int]  # how many states each agent layer computes
    t: Edges
    pl2a: Edges
    a2a: Edges
    t2m: Edges
    pl2m: Edges
    a2m: Edges

    def to(self, device: torch.device) -> "Graph":
        return replace(self, **{name: part.to(device) for name, part in vars(self).items() if name != "layer_states"})


def build_graph(
    hyper: Hyper,
    polygons: Polygons,
    tracks: Tracks,
    decoded: Ints,
    max_neighbours: int = MAX_NEIGHBOURS,
    worlds: Ints | None = None,
) -> Graph:
    """For forecasting the tracks `decoded` from the last step. Tracks in different `worlds` do not see each other."""
    worlds = np.zeros(len(tracks.ids), dtype=np.int64) if worlds is None else worlds
    poses = np.dstack([tracks.position, tracks.heading])[:, ::-1][:, : hyper.window_steps]  # [tracks][age][3]
    present = tracks.present[:, ::-1][:, : hyper.window_steps]
    age, track = np.nonzero((present[:, :-1] & (present[:, 1:] | tracks.is_live)).T)
    states = poses[track, age]
    assumed = tracks.velocity[track, -1 - age] * hyper.step_seconds
    displacement = np.where(present[track, age + 1, None], states[:, :2] - poses[track, age + 1, :2], assumed)
    moved = polar(displacement, states[:, 2])
    velocity = polar_velocity(tracks.velocity[track, -1 - age], states[:, 2])
    state_at = np.full((len(poses), hyper.window_steps), -1)
    state_at[track, age] = np.arange(len(age))
    ages = [hyper.num_t2m_steps + layer * hyper.time_span for layer in reversed(range(hyper.num_agent_layers))]
    layer_states = [int(age.searchsorted(each)) for each in ages]
    encoded = states[: layer_states[0]]

    def own_past(receivers: Floats, of_track: Ints, at_age: Ints, lags: Ints) -> Edges:
        found = state_at[of_track[:, None], at_age[:, None] + lags]
        receiver, lag = np.nonzero(found >= 0)
        return _edges(states, receivers, found[receiver, lag], receiver, -lags[lag])

    def others(receivers: Floats, of_track: Ints, at_age: int, radius_m: float) -> tuple[Ints, Ints]:
        (sources,) = np.nonzero(age == at_age)
        allowed = (of_track[:, None] != track[sources]) & (worlds[of_track, None] == worlds[track[sources]])
        receiver, source = np.nonzero(_nearest(states[sources], receivers, radius_m, max_neighbours, allowed))
        return sources[source], receiver

    def lanes(receivers: Floats, radius_m: float) -> Edges:
        receiver, source = np.nonzero(_nearest(polygons.poses, receivers, radius_m, max_neighbours))
        return _edges(polygons.poses, receivers, source, receiver)

    sources, receivers = [], []
    for at_age in range(ages[0]):
        (rows,) = np.nonzero(age == at_age)
        source, receiver = others(states[rows], track[rows], at_age, hyper.a2a_radius)
        sources.append(source)
        receivers.append(rows[receiver])

    origins = poses[decoded, 0]
    pl2pl, link_types = _polygon_edges(polygons, hyper.pl2pl_radius, max_neighbours)
    return Graph(
        point_lengths=_floats(polygons.points[:, 3:]),
        point_kinds=torch.tensor(polygons.point_kinds[:, 1:]),
        polygon_kinds=torch.tensor(polygons.kinds),
        pt2pl=_edges(polygons.points, polygons.poses, np.arange(len(polygons.points)), polygons.point_kinds[:, 0]),
        pl2pl=pl2pl,
        link_types=link_types,
        motion=_floats(np.column_stack([*moved, *velocity])),
        state_types=torch.tensor(tracks.types[track]),
        layer_states=layer_states,
        t=own_past(encoded, track[: len(encoded)], age[: len(encoded)], np.arange(1, hyper.time_span + 1)),
        pl2a=lanes(encoded, hyper.pl2a_radius),
        a2a=_edges(states, encoded, np.concatenate(sources), np.concatenate(receivers)),
        t2m=own_past(origins, decoded, np.zeros_like(decoded), np.arange(hyper.num_t2m_steps)),
        pl2m=lanes(origins, hyper.pl2m_radius),
        a2m=_edges(states, origins, *others(origins, decoded, 0, hyper.a2m_radius)),
    )


def _floats(values: Floats) -> Tensor:
    return torch.from_numpy(values.astype(np.float32))


def _edges(sources: Floats, receivers: Floats, source: Ints, receiver: Ints, *more: Ints) -> Edges:
    start, end = sources[source], receivers[receiver]
    values = np.column_stack([*polar(start[:, :2] - end[:, :2], end[:, 2]), wrap(start[:, 2] - end[:, 2]), *more])
    return Edges(torch.tensor(source), torch.tensor(receiver), _floats(values), len(receivers))


def _nearest(sources: Floats, receivers: Floats, radius_m: float, cap: int, allowed: Bools | bool = True) -> Bools:
    """[receivers][sources]: the nearest `cap` within the radius. The earlier source wins a tie."""
    nearest = np.full((len(receivers), len(sources)), allowed)
    rows = max(_BLOCK_PAIRS // max(len(sources), 1), 1)
    for first in range(0, len(receivers), rows):
        block, within = receivers[first : first + rows], nearest[first : first + rows]
        squared = (block[:, None, 0] - sources[:, 0]) ** 2 + (block[:, None, 1] - sources[:, 1]) ** 2
        within &= squared < radius_m**2
        for row in np.nonzero(within.sum(axis=1) > cap)[0]:
            within[row, np.where(within[row], squared[row], np.inf).argsort(kind="stable")[cap:]] = False
    return nearest


def _polygon_edges(polygons: Polygons, radius_m: float, cap: int) -> tuple[Edges, Tensor]:
    poses = polygons.poses
    types = _nearest(poses, poses, radius_m, cap, ~np.eye(len(poses), dtype=bool)).astype(np.int8) - 1
    types[polygons.links[:, 1], polygons.links[:, 0]] = polygons.links[:, 2]
    receiver, source = np.nonzero(types >= 0)
    return _edges(poses, poses, source, receiver), torch.tensor(types[receiver, source], dtype=torch.int64)
