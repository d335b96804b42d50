"""What happened in a drive: its frames as the daemon takes them, and its tracks, cut at gaps and jumps."""

import math
from array import array
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from trajd import trajd_pb2 as pb
from trajd.arrays import Bools, Floats, Ints
from trajd.geometry import length

SLACK_NS = 5_000_000  # so that jitter in the stamps does not decide what is sampled
_MAX_STAMP_NS, _MAX_LATE_NS = 4 * 10**18, 500_000_000  # the daemon's, as are the next three
_MAX_POSITION_M, _MAX_VELOCITY_MPS = 1e8, 200
_JUMP_M, _JUMP_MPS = 5.0, 60.0
_FIT_NS = 500_000_000


@dataclass(frozen=True, eq=False)
class Track:
    """One agent's states, without a long gap or a jump."""

    id: str
    stamps_ns: Ints  # rising
    position: Floats  # [states][2]
    end: str  # why it ends: track_ends, drive_ends, gap or jump

    def reaches(self, stamp_ns: int) -> bool:
        return int(self.stamps_ns[-1]) >= stamp_ns - SLACK_NS

    def positions_after(self, origin_ns: int, times_ns: Ints) -> Floats:
        """[times][2], on straight lines between the states. The last line carries on through SLACK_NS."""
        later = np.clip(self.stamps_ns.searchsorted(origin_ns + times_ns), 1, len(self.stamps_ns) - 1)
        start_ns, end_ns = self.stamps_ns[later - 1], self.stamps_ns[later]
        share = ((origin_ns + times_ns - start_ns) / (end_ns - start_ns))[:, None]
        return np.asarray(self.position[later - 1] * (1 - share) + self.position[later] * share)

    def velocity_at(self, stamp_ns: int) -> Floats:
        """The slope of a line through the last 0.5 s, and at least two states. It uses no later state."""
        end = int(self.stamps_ns.searchsorted(stamp_ns, "right"))
        if end < 2:
            return np.zeros(2)
        recent = slice(min(int(self.stamps_ns.searchsorted(stamp_ns - _FIT_NS)), end - 2), end)
        times_s = (self.stamps_ns[recent] - stamp_ns) / 1e9
        times_s -= times_s.mean()
        return np.asarray(times_s @ (self.position[recent] - self.position[end - 1]) / (times_s @ times_s))


class Truth:
    """The tracks of a drive. Two states further apart than `max_gap_ns` are not joined."""

    def __init__(self, requests: Iterable[pb.Request], max_gap_ns: int) -> None:
        columns = defaultdict[tuple[int, str], tuple["array[int]", "array[float]"]](lambda: (array("q"), array("d")))
        last_ns = {}
        for request, run in with_runs(requests):
            if run is not None:
                last_ns[run] = request.frame.timestamp_ns
                for agent, states in usable_states(request.frame):
                    for stamp_ns, state in states:
                        stamps, values = columns[run, agent.id]
                        stamps.append(stamp_ns)
                        values.extend((state.x, state.y, math.hypot(*velocity_of(state) or (0, 0))))
        self._tracks = {
            (run, name): _cut(name, np.array(stamps), np.array(values).reshape(-1, 3), max_gap_ns, last_ns[run])
            for (run, name), (stamps, values) in columns.items()
        }

    def track_of(self, run: int, name: str, stamp_ns: int) -> Track:
        """The one that has this state."""
        tracks = self._tracks[run, name]
        return tracks[bisect_right(tracks, stamp_ns, key=lambda each: int(each.stamps_ns[0])) - 1]


def with_runs(requests: Iterable[pb.Request]) -> Iterator[tuple[pb.Request, int | None]]:
    """Each request, and for a frame whose time the daemon accepts, its run: the number of resets before it."""
    run, newest_ns = 0, None
    for request in requests:
        stamp_ns = request.frame.timestamp_ns
        has_time = request.frame.HasField("timestamp_ns") and abs(stamp_ns) <= _MAX_STAMP_NS
        if request.HasField("reset") or (has_time and newest_ns is not None and stamp_ns < newest_ns - _MAX_LATE_NS):
            run, newest_ns = run + 1, None
        is_accepted = has_time and (newest_ns is None or stamp_ns >= newest_ns)
        newest_ns = stamp_ns if is_accepted else newest_ns
        yield request, run if is_accepted else None


def usable_states(frame: pb.Frame) -> Iterator[tuple[pb.Agent, list[tuple[int, pb.State]]]]:
    """Each agent, with the stamps and states that have a sound position. Agents that share an id have none."""
    agents = list(frame.agents)
    repeats = Counter(agent.id for agent in agents)
    for agent in agents:
        states = []
        for state in agent.states if repeats[agent.id] == 1 else ():
            stamp_ns = state.timestamp_ns if state.HasField("timestamp_ns") else frame.timestamp_ns
            is_placed = state.HasField("x") and state.HasField("y") and abs(stamp_ns) <= _MAX_STAMP_NS
            if is_placed and abs(state.x) <= _MAX_POSITION_M and abs(state.y) <= _MAX_POSITION_M:
                states.append((stamp_ns, state))
        yield agent, states


def velocity_of(state: pb.State) -> tuple[float, float] | None:
    x, y = state.velocity_x, state.velocity_y
    is_given = state.HasField("velocity_x") and state.HasField("velocity_y")
    return (x, y) if is_given and abs(x) <= _MAX_VELOCITY_MPS and abs(y) <= _MAX_VELOCITY_MPS else None


def _cut(name: str, stamps_ns: Ints, values: Floats, max_gap_ns: int, last_ns: int) -> list[Track]:
    """`values` is [states][x, y, speed], as they were sent. Of two states with one stamp, the later counts."""
    stamps_ns, rows = np.unique(stamps_ns[::-1], return_index=True)
    values = values[::-1][rows]
    is_gap = np.diff(stamps_ns) > max_gap_ns
    is_cut = is_gap | _jumps(np.diff(stamps_ns) / 1e9, length(np.diff(values, axis=0)), values[:, 2], is_gap)
    tracks = []
    for start, end in pairwise([0, *(np.flatnonzero(is_cut) + 1).tolist(), len(stamps_ns)]):
        if end < len(stamps_ns):
            cause = "gap" if is_gap[end - 1] else "jump"
        else:
            cause = "drive_ends" if last_ns - int(stamps_ns[-1]) < 10 * SLACK_NS else "track_ends"
        tracks.append(Track(name, stamps_ns[start:end], values[start:end, :2], cause))
    return tracks


def _jumps(intervals_s: Floats, moves_m: Floats, speeds: Floats, is_gap: Bools) -> Bools:
    """The moves that are far beyond the agent's speed on either side of them, as when its id passes to another."""
    moved = np.pad(np.where(is_gap, 0, moves_m / intervals_s), 1)
    nearby = np.max([speeds[:-1], speeds[1:], moved[:-2], moved[2:]], axis=0)
    return np.asarray(moves_m > _JUMP_M + np.minimum(2 * nearby, _JUMP_MPS) * intervals_s)
