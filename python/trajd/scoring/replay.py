"""Replays a drive frame by frame, and scores the agents that are due for a sample."""

from collections.abc import Sequence
from dataclasses import dataclass
from threading import Event

import numpy as np

from trajd import Client, Forecast, Map
from trajd import trajd_pb2 as pb
from trajd.data.drives import Drive
from trajd.data.files import InputError
from trajd.data.tabular.csv_scene import DEFAULT_MAX_GAP_NS
from trajd.names import AGENT_TYPES
from trajd.planning import AgentForecast
from trajd.scoring.lanes import LaneFollower
from trajd.scoring.samples import Outcome, Plan, Sample, Subject, measure_jumps
from trajd.scoring.truth import SLACK_NS, Track, Truth, usable_states, velocity_of, with_runs

_LEAD_IN_NS = 500_000_000  # The first sample waits this long more, for the tracks that start just after the drive.
_CYCLE_NS = 75_000_000  # Frames closer together than this may be different sensors' views of one moment.
_WARNED_NS = 10**9  # The daemon repeats a warning about an agent at most this often.


class _Schedule:
    """Which agents of a run's frames are due. At each time, an agent is taken from the first frame that has it."""

    def __init__(self, plan: Plan, start_ns: int) -> None:
        self._every_ns = plan.every_ns
        self._due_ns = start_ns + plan.past_ns + _LEAD_IN_NS if plan.every_ns else start_ns
        self._open_until_ns = start_ns
        self._taken: set[str] = set()

    def advance(self, stamp_ns: int) -> bool:
        """Whether this frame may have agents that are due."""
        if stamp_ns >= self._due_ns - SLACK_NS:
            if self._every_ns:
                self._due_ns += ((stamp_ns + SLACK_NS - self._due_ns) // self._every_ns + 1) * self._every_ns
            self._open_until_ns, self._taken = stamp_ns + _CYCLE_NS, set()
        return stamp_ns < self._open_until_ns

    def take(self, name: str) -> bool:
        is_new = name not in self._taken
        self._taken.add(name)
        return is_new


@dataclass(frozen=True, eq=False)
class _FollowUp:
    """Samples that wait for their agent's next forecast, to see how far it jumps."""

    stamp_ns: int
    track: Track
    forecast: AgentForecast
    samples: list[Sample]


class Replay:
    """There is one client for each model. Only the agents that are scored are decoded, unless there is a deadline."""

    def __init__(self, drive: Drive, hello: pb.Hello, clients: Sequence[Client], plan: Plan) -> None:
        self._drive, self._clients, self._plan = drive, clients, plan
        self._truth = Truth(drive.requests(), max(hello.max_gap_ns, DEFAULT_MAX_GAP_NS))
        self._half_step_ns = max(client.info.model.step_ns for client in clients) // 2
        self._outcome = Outcome(plan, drives=1, replayed=1)
        self._map = pb.Map()
        self._follower: LaneFollower | None = None
        self._frame_number = self._run = -1
        self._schedule = _Schedule(plan, 0)
        self._follow_ups: dict[str, list[_FollowUp]] = {}
        self._warned_ns: dict[str, int] = {}

    def score(self, stop: Event) -> Outcome:
        for request, run in with_runs(self._drive.requests()):
            if stop.is_set():
                break
            for client in self._clients if request.HasField("reset") else ():
                client.reset()
            if request.HasField("frame"):
                self._frame_number += 1
                if run is None:
                    self._send(request.frame, set())
                else:
                    self._take_frame(request.frame, run)
        self._outcome.without_future = int(not self._outcome.samples)
        return self._outcome

    def _take_frame(self, frame: pb.Frame, run: int) -> None:
        now_ns = frame.timestamp_ns
        if run != self._run:
            self._run, self._schedule, self._follow_ups, self._warned_ns = run, _Schedule(self._plan, now_ns), {}, {}
        if frame.HasField("map") and frame.map != self._map:
            self._map, self._follower = frame.map, None
        due = self._due_subjects(frame) if self._schedule.advance(now_ns) else []
        followed = self._due_follow_ups(frame) if self._follow_ups else []
        forecasts = self._send(frame, {track.id for _, track in due} | {each.track.id for each in followed})
        self._warned_ns |= {each.agent_id: now_ns for each in forecasts[0].warnings if each.agent_id is not None}
        for each in followed:
            if later := forecasts[0].agent(each.track.id):
                measure_jumps(each.samples, each.forecast, later)
        for subject, track in due:
            agents = [agent for each in forecasts if (agent := each.agent(track.id))]
            if len(agents) < len(forecasts):
                self._outcome.leave_out("no_forecast")
                continue
            is_warned = now_ns - self._warned_ns.get(track.id, now_ns - _WARNED_NS) < _WARNED_NS
            samples = self._outcome.score(subject, track, agents, self._lanes, ("warned",) * is_warned)
            self._follow_ups.setdefault(track.id, []).append(_FollowUp(now_ns, track, agents[0], samples))

    def _due_subjects(self, frame: pb.Frame) -> list[tuple[Subject, Track]]:
        """The frame's agents that are due and can be scored. The others that are due are counted."""
        due = []
        for agent, states in usable_states(frame):
            if not self._schedule.take(agent.id):
                continue
            if agent.priority == pb.PRIORITY_CONTEXT_ONLY or not states:
                self._outcome.leave_out("context_only" if states else "bad_state")
                continue
            stamp_ns, state = max(reversed(states), key=lambda each: each[0])
            track = self._truth.track_of(self._run, agent.id, stamp_ns)
            if stamp_ns - int(track.stamps_ns[0]) < self._plan.past_ns - SLACK_NS:
                self._outcome.leave_out("short_past")
            elif not track.reaches(frame.timestamp_ns - self._half_step_ns + self._plan.horizons_ns[0]):
                self._outcome.leave_out(track.end)
            else:
                velocity = np.array(velocity_of(state) or track.velocity_at(stamp_ns))
                key = (self._drive.source, self._run, agent.id, int(track.stamps_ns[0]))
                due.append((Subject(key, AGENT_TYPES.name(agent.type), self._frame_number, frame.id, velocity), track))
        return due

    def _due_follow_ups(self, frame: pb.Frame) -> list[_FollowUp]:
        due = []
        for name in {agent.id for agent in frame.agents} & self._follow_ups.keys():
            waiting = self._follow_ups.pop(name)
            due += [each for each in waiting if frame.timestamp_ns - each.stamp_ns >= _CYCLE_NS]
            if too_soon := [each for each in waiting if each not in due]:
                self._follow_ups[name] = too_soon
        return due

    def _send(self, frame: pb.Frame, wanted: set[str]) -> list[Forecast]:
        sent = pb.Frame()
        sent.CopyFrom(frame)
        if not self._plan.with_map:
            sent.ClearField("map")
        for agent in sent.agents:
            if agent.id not in wanted and self._plan.deadline_ns is None:
                agent.priority = pb.PRIORITY_CONTEXT_ONLY
        forecasts = [client.predict(sent) for client in self._clients]
        for warning in (each for forecast in forecasts for each in forecast.warnings):
            if warning.code == "map_too_large":
                raise InputError(f"the daemon refused its map: {warning.message}")
        self._outcome.warnings.update(each.code for each in forecasts[0].warnings)
        return forecasts

    def _lanes(self) -> LaneFollower:
        self._follower = self._follower or LaneFollower(Map.from_proto(self._map))
        return self._follower
