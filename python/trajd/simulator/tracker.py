"""Adds a tracker's errors to true motion. Some trackers are exact, some are raw, and most smooth and lag."""

import numpy as np
from numpy.random import Generator

from trajd.arrays import Bools, Floats, Ints
from trajd.data.tracks import Tracks, type_row
from trajd.geometry import direction, length, rotate
from trajd.simulator.motion import PAST_STEPS, STEP_S, Motion

_STEP = np.arange(PAST_STEPS)
_KERNEL_STEPS = np.arange(-30, PAST_STEPS + 30)
_WIDTHS = np.array([1.5, 2.5, 4, 6, 9, 14])  # steps
_KERNELS = np.exp(-0.5 * ((_STEP[:, None] - _KERNEL_STEPS) / _WIDTHS[:, None, None]) ** 2)
_KERNELS /= np.sqrt((_KERNELS**2).sum(axis=-1, keepdims=True))
_FITTED_STEPS = 6
_SLOPE = np.polyfit(np.arange(_FITTED_STEPS) * STEP_S, np.eye(_FITTED_STEPS), 1)[0]


def observe(motion: Motion, rng: Generator) -> Tracks:
    count = len(motion.types)
    style = rng.random(count)
    exact, clean, raw = style < 0.12, style < 0.4, style > 0.88
    true_position, true_heading = motion.poses[:, :PAST_STEPS, :2], motion.poses[:, :PAST_STEPS, 2]
    quality = np.where(exact, 0.0, np.where(clean, rng.uniform(0.03, 0.5, count), 1.0))

    def level(typical: float, spread: float) -> Floats:
        return np.asarray(typical * rng.lognormal(0, spread, count) * quality)[:, None, None]

    def smooth_noise(narrowest: int, widest: int) -> Floats:
        """[agents][past][2], with unit variance."""
        return np.asarray(
            _KERNELS[rng.integers(narrowest, widest + 1, count)] @ rng.standard_normal((count, len(_KERNEL_STEPS), 2))
        )

    def white_noise() -> Floats:
        return rng.standard_normal((count, PAST_STEPS, 2))

    walker = (motion.types == type_row("pedestrian"))[:, None, None]
    error: Floats = level(0.1, 0.85) * (smooth_noise(2, 5) + 0.2 * rng.random((count, 1, 1)) * smooth_noise(0, 1))
    error = rotate(error * np.where(walker, 0.5, [1.0, 0.5]), true_heading[:, -1:])
    position = true_position + error + np.where(raw[:, None, None], level(0.04, 0.6), level(3e-4, 1)) * white_noise()

    true_velocity = np.gradient(true_position, STEP_S, axis=1, edge_order=2)
    moving = np.minimum(length(true_velocity) / 0.7, 1)[..., None]
    # Many trackers hold a standing agent's velocity at next to nothing, even while its box drifts.
    leak = np.where(rng.random(count) < 0.65, 10 ** rng.uniform(-14, -1, count), rng.random(count))[:, None, None]
    slip = rng.random((count, 1, 1)) * np.gradient(error, STEP_S, axis=1)
    slip += rotate(level(0.08, 0.7) * smooth_noise(0, 3) * [1.0, 0.6], true_heading[:, -1:])
    slip += np.where(raw[:, None, None], level(0.1, 0.6), level(0.012, 0.9)) * white_noise()
    velocity = true_velocity * (1 + level(0.008, 0.6) * rng.standard_normal((count, 1, 1)))
    velocity *= np.where(rng.random(count) < 0.04, rng.uniform(0.4, 1.2, count), 1)[:, None, None] ** (
        quality[:, None, None] == 1
    )
    velocity += slip * np.maximum(moving, leak)
    lag: Floats = np.where(clean | (rng.random(count) < 0.2), rng.choice([0, 0.5], count), rng.uniform(1.2, 3.8, count))
    velocity = _at_steps(velocity, _STEP - lag[:, None])

    wobble = level(0.011, 0.8) * np.where(walker, 5 + 20 * (1 - moving), 1) * smooth_noise(1, 5)
    heading = _at_steps(true_heading[..., None], _STEP - (lag * rng.random(count))[:, None]) + wobble[..., :1]
    heading += level(0.006, 0.8) * rng.standard_normal((count, 1, 1)) + np.pi * (level(1, 1) > 12)

    # Where a pedestrian has no heading of its own, it is taken from the velocity.
    derived = walker[..., 0] & (rng.random((count, 1)) < 0.4) & (length(velocity) > 0.2)
    heading = np.where(derived, direction(velocity), heading[..., 0])

    # Some trackers send only noisy positions. The daemon fits their velocity, and may take the heading from that too.
    # It matters most where no lane steadies the forecast.
    bare = rng.random(count) < np.where((motion.lane < 0) & ~motion.parked & ~walker[:, 0, 0], 0.45, 0.08)
    position[bare] = (true_position + rng.uniform(0.02, 0.09, (count, 1, 1)) * white_noise())[bare]
    velocity[bare] = _fitted_velocity(position[bare])
    derived = bare[:, None] & (rng.random((count, 1)) < 0.7) & (length(velocity) > 0.5)
    heading = np.where(derived, direction(velocity), heading)

    young = np.where(rng.random(count) < 0.22, rng.integers(PAST_STEPS, size=count), -PAST_STEPS)
    born = np.maximum(young, motion.born)[:, None]
    # A smoother that has no past to look at drags a track's first positions towards its later ones.
    width = rng.uniform(1, 4, (count, 1)) * (~clean & (rng.random(count) < 0.5))[:, None]
    drag = 0.4 * width * np.exp(-np.maximum(_STEP - born, 0) / np.maximum(0.8 * width, 0.1))
    position += true_velocity * STEP_S * drag[..., None]
    ids = [str(each) for each in range(count)]
    types = np.where(rng.random(count) < 0.02, type_row("unknown"), motion.types)
    return Tracks(ids, types, (born <= _STEP) & _sighted(count, rng), position, heading, velocity)


def _fitted_velocity(position: Floats) -> Floats:
    """The slope of a line through the last few positions."""
    velocity = np.lib.stride_tricks.sliding_window_view(position, _FITTED_STEPS, axis=1) @ _SLOPE
    return np.pad(velocity, ((0, 0), (_FITTED_STEPS - 1, 0), (0, 0)), "edge")


def _at_steps(values: Floats, steps: Floats | Ints) -> Floats:
    """[agents][past][columns], interpolated at each agent's own fractional steps."""
    steps = steps.clip(0, PAST_STEPS - 1.000001)[..., None]
    whole = steps.astype(np.int64)
    before, after = np.take_along_axis(values, whole, axis=1), np.take_along_axis(values, whole + 1, axis=1)
    return np.asarray(before + (after - before) * (steps - whole))


def _sighted(count: int, rng: Generator) -> Bools:
    """[agents][past]: some are hidden for a while, but all are seen at the last step."""
    start = rng.integers(PAST_STEPS, size=(count, 1))
    end = start + rng.integers(1, 12, (count, 1)) * (rng.random((count, 1)) < 0.08)
    return np.asarray((start > _STEP) | (end <= _STEP) | (_STEP == PAST_STEPS - 1))
