"""Cuts the motion around one moment out of SUMO's tracks, and makes it as unsteady as people are.

SUMO's drivers hold the middle of a lane and a steady speed. So each gets a clock that runs unevenly, which leaves who
stands standing, and a path that wanders. Both are drawn anew each time, so no window is seen twice.
"""

from dataclasses import replace

import numpy as np
from numpy.random import Generator

from trajd.arrays import Bools, Floats, Ints
from trajd.data.tracks import type_row
from trajd.geometry import length, unit
from trajd.simulator.motion import FUTURE_STEPS, NOW, PAST_STEPS, STEP_S, Motion
from trajd.simulator.traffic import SAMPLE_S, Traffic

_TIMES_S = (np.arange(PAST_STEPS + FUTURE_STEPS) - NOW) * STEP_S
_SURPRISE_MPS = 0.8  # the mean change of speed by the end of the future
_ONSET = np.sin(np.pi / 2 * _TIMES_S.clip(0) / _TIMES_S[-1]) ** 2
_OBSTRUCTED = 2
_KNOTS = 24
_HARDEST_ACCELERATION = 7.0  # m/s2: beyond it, SUMO has made a jump


def _matern(correlation_s: float) -> Floats:
    """Turns white noise into noise of unit variance that has one derivative."""
    apart = np.abs(_TIMES_S[:, None] - _TIMES_S) * np.sqrt(3) / correlation_s
    return np.linalg.cholesky((1 + apart) * np.exp(-apart) + 1e-9 * np.eye(len(apart))).T


_SLOW, _QUICK = _matern(5.0), _matern(1.2)


def cut_windows(
    traffic: Traffic, tracks: Ints, samples: Ints, tempo: Floats, surprises: bool, rng: Generator
) -> Motion:
    """Each track around its own sample. `tempo` is how much faster than simulated its time runs.

    With `surprises`, each changes its pace from now on, for no reason that could have been seen.
    """
    count = len(tracks)
    first, last = traffic.rows[tracks], traffic.rows[tracks + 1] - 1
    now = first + samples - traffic.born[tracks]
    walker = traffic.types[tracks] == type_row("pedestrian")
    speed = length(traffic.poses[np.minimum(now + 5, last), :2] - traffic.poses[np.maximum(now - 5, first), :2]) / 2

    unsteady = (np.minimum(0.09, 0.55 / (speed + 0.1)) * rng.lognormal(0, 0.5, count) * (rng.random(count) > 0.1))[
        :, None
    ]
    slow, quick = rng.standard_normal((2, count, len(_TIMES_S)))
    rate = tempo[:, None] * np.exp(unsteady * (slow @ _SLOW + 0.25 * quick @ _QUICK))
    if surprises:
        change = rng.laplace(0, np.minimum(0.2, _SURPRISE_MPS / (speed + 0.1))).clip(-0.9, 0.9)
        rate *= 1 + change[:, None] * _ONSET
    elapsed = rate.cumsum(axis=1) * STEP_S / SAMPLE_S
    rows = now[:, None] + elapsed - elapsed[:, NOW, None]
    poses = _spline(traffic.poses, rows, first, last)
    exists = (rows >= first[:, None] + 2) & (rows <= last[:, None] - 2)
    simulated_acceleration = length(np.diff(poses[..., :2], 2, axis=1)) / (tempo[:, None] * STEP_S) ** 2
    jumps = (simulated_acceleration > _HARDEST_ACCELERATION) & exists[:, 2:] & exists[:, :-2]
    born = np.where(exists[:, 0], -PAST_STEPS, np.minimum(exists.argmax(axis=1), NOW))
    has_future = exists[:, NOW] & exists[:, -1] & ~jumps.any(axis=1)
    poses = _wander(poses, walker, rng)
    return Motion(
        traffic.types[tracks], poses, born, has_future, np.full(count, False), np.where(walker, -1, traffic.lanes[now])
    )


def obstruct(drivers: Motion, rng: Generator) -> tuple[Motion, Motion]:
    """Some of the drivers as they would brake, early or late, for a car that stands in their way, and those cars."""
    count, steps = len(drivers.types), len(_TIMES_S)
    travelled_m = _travelled_m(drivers.poses)
    speed = (travelled_m[:, NOW] - travelled_m[:, NOW - 1]) / STEP_S
    begin_s, braking_s = rng.uniform(-2, 1.5, count), (speed + 1) / rng.uniform(1.3, 3.6, count)
    done = ((_TIMES_S - begin_s[:, None]) / braking_s[:, None]).clip(0, 1)
    at = (1 - (done + np.sin(np.pi / 2 * done) ** 2) / 2).cumsum(axis=1) - 1
    stop = (NOW + (begin_s + braking_s / 2) / STEP_S).clip(0, steps - 1).astype(np.int64)
    is_clear = travelled_m > (travelled_m[np.arange(count), stop] + rng.uniform(6, 9, count))[:, None]
    first = steps * np.arange(count)
    poses = _spline(drivers.poses.reshape(-1, 3), first[:, None] + at, first, first + steps - 1)
    standing = drivers.poses[np.arange(count), is_clear.argmax(axis=1), None].repeat(steps, axis=1)
    cars = Motion.off_lanes(np.full(count, type_row("vehicle")), standing, parked=False)
    (fit,) = np.nonzero(is_clear[:, -1] & (speed > 2) & drivers.has_future & (drivers.lane >= 0) & (drivers.born < 0))
    chosen = rng.permutation(fit)[:_OBSTRUCTED]
    return replace(drivers, poses=poses)[chosen], replace(cars, has_future=np.full(count, False))[chosen]


def straighten(motion: Motion, chosen: Bools) -> Motion:
    """The chosen agents keep their pace, on a straight line along their present heading."""
    travelled_m, now = _travelled_m(motion.poses), motion.poses[:, NOW, None]
    ahead = (travelled_m - travelled_m[:, NOW, None])[..., None] * unit(now[..., 2])
    straight = now + np.dstack([ahead, np.zeros_like(travelled_m)])
    return replace(motion, poses=np.where(chosen[:, None, None], straight, motion.poses))


def _travelled_m(poses: Floats) -> Floats:
    return length(np.diff(poses[..., :2], axis=1, prepend=poses[:, :1, :2])).cumsum(axis=1)


def _wander(poses: Floats, walker: Floats, rng: Generator) -> Floats:
    """Moves each path sideways by an amount that changes with the distance travelled, and most in turns."""
    count = len(poses)
    travelled_m = _travelled_m(poses)
    spacing_m = np.where(walker, 4, 8 + 0.17 * travelled_m[:, -1]) * rng.uniform(0.7, 1.5, count)
    turn = np.minimum(np.abs(np.diff(poses[:, ::7, 2], axis=1)).sum(axis=1), 1.2)
    size_m = np.where(walker, 0.3, 0.13 + 0.22 * turn) * rng.lognormal(0, 0.5, count) * (rng.random(count) > 0.07)
    noise = rng.standard_normal((count, _KNOTS + 2))
    knots = size_m[:, None] * (0.7 * (noise[:, 2:] + noise[:, 1:-1]) + 0.9 * noise[:, :1])
    first = _KNOTS * np.arange(count)
    at = (first + 1 + rng.random(count))[:, None] + travelled_m / spacing_m[:, None]
    aside_m, further_m = (_spline(knots.reshape(-1, 1), at + on, first, first + _KNOTS - 1) for on in (0, 0.01))
    slip = (further_m - aside_m)[..., 0] / (0.01 * spacing_m[:, None])
    return np.dstack([poses[..., :2] + aside_m * unit(poses[..., 2] + np.pi / 2), poses[..., 2] + slip])


def _spline(values: Floats, rows: Floats, first: Ints, last: Ints) -> Floats:
    """The cubic B-spline of `values` at the fractional `rows`, [agents][steps], each agent within its own range."""
    whole = np.floor(rows).astype(np.int64)
    t = (rows - whole)[..., None]
    a, b, c, d = (values.take(np.clip(whole + on, first[:, None], last[:, None]), axis=0) for on in (-1, 0, 1, 2))
    a, c, d = a - b, c - b, d - b
    return np.asarray(b + (a + c + t * (3 * (c - a) + t * (3 * (a + c) + t * (d - a - 3 * c)))) / 6)
