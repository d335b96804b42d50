"""Cuts a drive into samples: what the model reads at one frame, and where its agents went afterwards."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from trajd import trajd_pb2 as pb
from trajd.arrays import Bools, Floats, Ints
from trajd.data.model_file import Hyper
from trajd.data.model_input import ModelInput, Window
from trajd.data.tracks import Tracks
from trajd.geometry import length, rotate, wrap
from trajd.qcnet.polygons import Polygons

LEAST_TRUTH = 1 / 6  # of the horizon: an agent that is seen for less is only context


@dataclass(frozen=True, eq=False)
class Truth:
    """In each agent's own frame, and 0 where it is not known."""

    position: Floats  # [agents][future][2]
    heading: Floats  # [agents][future]
    known: Bools  # [agents][future]

    def __getitem__(self, agents: Ints | Bools | slice) -> "Truth":
        return Truth(self.position[agents], self.heading[agents], self.known[agents])


@dataclass(frozen=True, eq=False)
class Sample:
    stamp_ns: int
    polygons: Polygons
    tracks: Tracks
    decoded: Ints  # [agents]: rows of the tracks
    truth: Truth

    def top_speed_mps(self, step_s: float) -> float:
        """The highest speed that an agent's velocity and its later positions both show. Either may have a glitch."""
        steps = np.arange(1, self.truth.known.shape[1] + 1)
        travelled = (length(self.truth.position) / (steps * step_s)).max(axis=1)
        return float(np.minimum(length(self.tracks.velocity[self.decoded, -1]), travelled).max())


@dataclass(frozen=True, eq=False)
class _Pending:
    step: int
    stamp_ns: int
    polygons: Polygons
    window: Window


class Sampler:
    """Takes a frame every `every_s`, or only the one with the id `only_frame`.

    The requests pass through the daemon's code twice. One copy has the model's window. The other has a window as long
    as the horizon, which holds a sample's truth by the time that the sample's own step is about to leave it.
    """

    def __init__(self, hyper: Hyper, every_s: float, only_frame: int | None = None) -> None:
        self._hyper, self._only_frame = hyper, only_frame
        self._every_steps = max(round(every_s / hyper.step_seconds), 1)
        self._pending: deque[_Pending] = deque()
        self._map: tuple[int, Polygons] | None = None
        self.refusals, self.first_refusal = 0, ""
        self.reach_ns = 0  # from the oldest state that a sample depends on to the newest

    def samples(self, requests: Iterable[pb.Request]) -> Iterator[Sample]:
        requests, step_ns = iter(requests), round(self._hyper.step_seconds * 1e9)
        hello = next(requests).hello
        gap_steps = max(hello.max_gap_ns, 0) // step_ns + 2
        truth_steps = 1 + self._hyper.num_future_steps + gap_steps
        self.reach_ns = (gap_steps + self._hyper.window_steps + truth_steps) * step_ns
        with (
            ModelInput(hello, step_ns, self._hyper.window_steps) as seen,
            ModelInput(hello, step_ns, truth_steps, max_lanes=0) as later,
        ):
            due = 0
            for request in requests:
                packed, restarts = request.SerializeToString(), seen.restarts
                is_frame = seen.take(packed)
                if seen.is_refused:
                    self.refusals += 1
                    self.first_refusal = self.first_refusal or seen.warnings()[-1][2]
                    continue
                if request.HasField("reset") or seen.restarts != restarts:
                    yield from self._finish(later, np.inf)
                    due = seen.step
                yield from self._finish(later, seen.step - truth_steps)
                later.take(packed)
                if is_frame and seen.step >= due and self._only_frame in (None, request.frame.id):
                    self._pending.append(_Pending(seen.step, seen.step_stamp_ns, self._polygons(seen), seen.window()))
                    due = seen.step + self._every_steps
            yield from self._finish(later, np.inf)

    def _polygons(self, seen: ModelInput) -> Polygons:
        if self._map is None or self._map[0] != seen.map_version:
            polygons = Polygons.of_built(seen.map())
            if self._map and all(map(np.array_equal, vars(polygons).values(), vars(self._map[1]).values())):
                polygons = self._map[1]  # A map that comes with every frame is held once.
            self._map = seen.map_version, polygons
        return self._map[1]

    def _finish(self, later: ModelInput, last_step: float) -> Iterator[Sample]:
        while self._pending and self._pending[0].step <= last_step:
            pending = self._pending.popleft()
            at = later.window_steps - 1 - (later.step - pending.step)
            decoded, truth = _truth_of(pending.window, later.window(), at, self._hyper.num_future_steps)
            if len(decoded):
                yield Sample(pending.stamp_ns, pending.polygons, pending.window.tracks, decoded, truth)


def _truth_of(now: Window, later: Window, at: int, future: int) -> tuple[Ints, Truth]:
    """`at` is the sample's step in the later window. A track that jumps has no truth from there on."""
    row_of = {later.tracks.ids[row]: row for row in np.flatnonzero(later.tracks.present[:, at])}
    decoded = np.array([row for row in np.flatnonzero(now.is_forecast) if now.tracks.ids[row] in row_of], np.int64)
    rows = np.array([row_of[now.tracks.ids[row]] for row in decoded], np.int64)
    measured = later.tracks.present.copy()
    measured[:, -1] &= ~later.is_carried
    steps = at + 1 + np.arange(future)
    cells = rows[:, None], np.minimum(steps, measured.shape[1] - 1)
    known = measured[cells] & (steps < measured.shape[1])
    heading = now.tracks.heading[decoded, -1, None]
    position = rotate(later.tracks.position[cells] - now.tracks.position[decoded, -1, None], -heading)
    turn = wrap(later.tracks.heading[cells] - heading)
    truth = Truth((position * known[..., None]).astype(np.float32), (turn * known).astype(np.float32), known)
    is_useful = known[:, max(round(LEAST_TRUTH * future), 1) - 1 :].any(axis=1)
    return decoded[is_useful], truth[is_useful]
