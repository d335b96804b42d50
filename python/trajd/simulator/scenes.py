"""Scenes to train on: the agents around one place of a site, at one moment."""

from dataclasses import replace

import numpy as np
from numpy.random import Generator

from trajd.arrays import Floats, Ints
from trajd.geometry import direction, length
from trajd.simulator.bystanders import park, place
from trajd.simulator.motion import NOW, Motion
from trajd.simulator.simulation import Site
from trajd.simulator.windows import cut_windows, obstruct

_FIRST_SAMPLE, _LAST_SAMPLES = 50, 35  # The roads must fill first, and a moment needs a future.
_HURRIED_CHANCE = 0.1  # SUMO's drivers take every turn gently, and not all real ones do.


def draw_scenes(site: Site, agents: int, surprises: bool, rng: Generator) -> tuple[Motion, Ints]:
    """Moments around one place, until they hold about this many agents, and the number of each agent's moment.

    With `surprises`, drivers change their pace for no visible reason, and a few moments have a car in someone's way.
    """
    traffic = site.traffic
    centre = site.centres[rng.integers(len(site.centres))]
    reach_m = site.reach_m * rng.uniform(0.4, 1)
    ends = traffic.born + np.diff(traffic.rows)
    tracks, samples, tempos = [], [], []
    for _ in range(8):
        sample = rng.integers(_FIRST_SAMPLE, max(ends.max() - _LAST_SAMPLES, _FIRST_SAMPLE + 1))
        (alive,) = np.nonzero((traffic.born + 2 <= sample) & (sample < ends - 2))
        position = traffic.poses[traffic.rows[alive] + sample - traffic.born[alive], :2]
        away_m = length(position - centre) + 1e3 * (rng.random(len(alive)) < 0.04)  # A tracker misses some.
        nearest = away_m.argsort()[: min((away_m < reach_m).sum(), 32)]
        tracks.append(alive[nearest])
        samples.append(np.full(len(nearest), sample))
        hurried = site.kind in ("town", "roundabout") and rng.random() < _HURRIED_CHANCE
        tempos.append(np.full(len(nearest), rng.uniform(1.2, 1.7) if hurried else rng.lognormal(-0.03, 0.09)))
        if sum(map(len, tracks)) >= 0.7 * agents:
            break
    moments = np.repeat(np.arange(len(tracks)), [len(each) for each in tracks])
    driven = cut_windows(
        traffic, np.concatenate(tracks), np.concatenate(samples), np.concatenate(tempos), surprises, rng
    )
    others = _bystanders(site, centre, reach_m, len(moments), rng)
    # Rows of cars and people in company stay together, since each moment takes the bystanders of one direction.
    bearing = direction(others.poses[:, NOW, :2] - centre) / (2 * np.pi) + rng.random()
    moments = np.r_[moments, (bearing % 1 * len(tracks)).astype(np.int64)]
    if not surprises:
        return Motion.join([driven, others]), moments
    braking, standing = obstruct(driven, rng)
    own_moments = len(tracks) + np.arange(len(braking.types))
    return Motion.join([driven, others, braking, standing]), np.r_[moments, own_moments, own_moments]


def _bystanders(site: Site, centre: Floats, reach_m: float, driven: int, rng: Generator) -> Motion:
    kerbs = site.kerbs[length(site.kerbs[:, :2] - centre).argsort()[: max(int(reach_m), 1)]]
    busy = (driven + 4) * rng.exponential() * (0.05 if site.kind == "motorway" else 1)
    roamers = site.roamers[rng.integers(len(site.roamers.types), size=rng.poisson(0.2 * busy))]
    if rng.random() < 0.5:
        roamers = replace(roamers, poses=roamers.poses * [1, -1, -1])
    crossings = site.crossings[length(site.crossings[:, 0] - centre) < reach_m]
    return Motion.join([park(kerbs, rng.poisson(0.07 * busy), rng), place(roamers, kerbs, crossings, rng)])
