"""The true motion of some agents around one moment: the past that a tracker sees, and the future to forecast."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace

import numpy as np
from numpy.random import Generator

from trajd.arrays import Bools, Floats, Ints
from trajd.geometry import rotate

STEP_S = 0.1
PAST_STEPS = 32
FUTURE_STEPS = 60
NOW = PAST_STEPS - 1


@dataclass(frozen=True, eq=False)
class Motion:
    types: Ints  # [agents], as type_row gives them
    poses: Floats  # [agents][past and future][x, y, heading]
    born: Ints  # [agents]: the first step at which it exists
    has_future: Bools  # [agents]
    parked: Bools  # [agents]
    lane: Ints  # [agents]: the lane of the network that it is on now, or -1

    def __getitem__(self, kept: Bools | Ints) -> "Motion":
        return Motion(*(getattr(self, each.name)[kept] for each in fields(self)))

    @staticmethod
    def join(parts: Sequence["Motion"]) -> "Motion":
        return Motion(*(np.concatenate([getattr(part, each.name) for part in parts]) for each in fields(Motion)))

    @staticmethod
    def off_lanes(types: Ints, poses: Floats, parked: bool) -> "Motion":
        count = len(types)
        return Motion(
            types, poses, np.full(count, -PAST_STEPS), np.full(count, True), np.full(count, parked), np.full(count, -1)
        )

    def moved(self, shift: Floats, turn: Floats) -> "Motion":
        """Each agent turned about the origin and then shifted."""
        position = rotate(self.poses[..., :2], turn[:, None]) + shift[:, None]
        return replace(self, poses=np.dstack([position, self.poses[..., 2] + turn[:, None]]))


def drift(value: Floats, spread: Floats | float, elapsed: Floats | float, rng: Generator) -> Floats:
    """One step of an Ornstein-Uhlenbeck process. `elapsed` is in units of its correlation time."""
    kept = np.exp(-elapsed)
    return np.asarray(value * kept + spread * np.sqrt(1 - kept**2) * rng.standard_normal(value.shape))
