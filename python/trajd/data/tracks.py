"""Tracks on a grid of steps."""

from dataclasses import dataclass

import numpy as np

from trajd.arrays import Bools, Floats, Ints
from trajd.names import AGENT_TYPES
from trajd.states import States


def type_row(name: str) -> int:
    """An agent type's row in the model's embedding, where unknown comes last."""
    return int(AGENT_TYPES.number(name) - 1) % len(AGENT_TYPES.numbers)


@dataclass(frozen=True, eq=False)
class Tracks:
    ids: list[str]  # in order
    types: Ints  # [tracks], as type_row gives them
    present: Bools  # [tracks][steps]
    position: Floats  # [tracks][steps][2]
    heading: Floats  # [tracks][steps]
    velocity: Floats  # [tracks][steps][2]
    is_live: bool = False  # then a state with none one step before it is read too, as if it had moved at its velocity

    @staticmethod
    def of(states: States, step_ns: int, steps: int) -> "Tracks":
        """From states that lie on the steps 0, 1, 2 and so on. Later ones than `steps` allows are left out."""
        assert states.timestamps_ns is not None
        (rows,) = np.nonzero(states.timestamps_ns < steps * step_ns)
        ids, track = np.unique(states.ids[rows].astype(str), return_inverse=True)
        at = (track, states.timestamps_ns[rows] // step_ns)
        shape = (len(ids), steps)
        tracks = Tracks(
            ids.tolist(),
            np.zeros(len(ids), dtype=np.int64),
            np.zeros(shape, dtype=bool),
            np.zeros((*shape, 2)),
            np.zeros(shape),
            np.zeros((*shape, 2)),
        )
        tracks.types[track] = [type_row(each) for each in states.types[rows]]
        tracks.present[at] = True
        tracks.position[at] = states.position[rows]
        tracks.heading[at] = states.heading[rows]
        tracks.velocity[at] = states.velocity[rows]
        return tracks
