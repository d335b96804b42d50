"""Cuts a sample down to what its decoded agents can reach, which changes none of their forecasts."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from trajd.arrays import Bools, Floats
from trajd.data.model_file import Hyper
from trajd.data.tracks import Tracks
from trajd.training.samples import Sample

MOST_DECODED = 128
_BLOCK_PAIRS = 1 << 16


def parts_of(sample: Sample) -> Iterator[Sample]:
    """Halves a crowd along its longer side until each part has few enough decoded agents."""
    if len(sample.decoded) <= MOST_DECODED:
        yield sample
        return
    position = sample.tracks.position[sample.decoded, -1]
    for half in np.array_split(position[:, np.ptp(position, axis=0).argmax()].argsort(kind="stable"), 2):
        yield from parts_of(replace(sample, decoded=sample.decoded[half], truth=sample.truth[half]))


def within_reach(hyper: Hyper, sample: Sample) -> tuple[Sample, Bools]:
    """The sample with only the tracks that matter, and which of its polygons do."""
    tracks, polygons = sample.tracks, sample.polygons
    origins = tracks.position[sample.decoded, -1]
    kept = tracks.present[:, -1] & _near(tracks.position[:, -1], origins, hyper.a2m_radius)
    encoded_steps = hyper.num_t2m_steps + (hyper.num_agent_layers - 1) * hyper.time_span
    for _ in range(hyper.num_agent_layers):
        receivers = kept.copy()
        for step in range(-encoded_steps, 0):
            if (left := tracks.present[:, step] & ~kept).any():
                around = tracks.position[receivers & tracks.present[:, step], step]
                kept[left] = _near(tracks.position[left, step], around, hyper.a2a_radius)

    states = tracks.position[:, -encoded_steps:][tracks.present[:, -encoded_steps:] & kept[:, None]]
    starts = polygons.poses[:, :2]
    needed = _near(starts, origins, hyper.pl2m_radius)
    needed[~needed] = _near(starts[~needed], states, hyper.pl2a_radius)
    for _ in range(hyper.num_map_layers):
        linked = polygons.links[needed[polygons.links[:, 1]], 0]
        needed[~needed] = _near(starts[~needed], starts[needed], hyper.pl2pl_radius)
        needed[linked] = True

    ids = [name for name, is_kept in zip(tracks.ids, kept, strict=True) if is_kept]
    motion = tracks.position[kept], tracks.heading[kept], tracks.velocity[kept]
    tracks = Tracks(ids, tracks.types[kept], tracks.present[kept], *motion, tracks.is_live)
    return replace(sample, tracks=tracks, decoded=(kept.cumsum() - 1)[sample.decoded]), needed


def _near(points: Floats, centres: Floats, radius_m: float) -> Bools:
    """[points]: whether each is within the radius of any centre."""
    near = np.zeros(len(points), dtype=bool)
    if len(centres):
        in_box = (points >= centres.min(axis=0) - radius_m) & (points <= centres.max(axis=0) + radius_m)
        candidates, rows = np.flatnonzero(in_box.all(axis=1)), max(_BLOCK_PAIRS // len(centres), 1)
        for first in range(0, len(candidates), rows):
            block = candidates[first : first + rows]
            squared = (points[block, :1] - centres[:, 0]) ** 2 + (points[block, 1:] - centres[:, 1]) ** 2
            near[block] = (squared < radius_m**2).any(axis=1)
    return near
