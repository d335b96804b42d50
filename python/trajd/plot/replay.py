"""What there is to draw at each frame of a recording."""

import json
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from trajd import Client, Map
from trajd import trajd_pb2 as pb
from trajd.arrays import Floats
from trajd.data.files import InputError, note
from trajd.data.recording import input_kind_of, session_options
from trajd.geometry import direction, length
from trajd.names import AGENT_TYPES

_MAX_LATE_NS = 500_000_000  # A frame further back than this resets a session.
_PRESENT_NS = 75_000_000  # An agent with no state this close to a frame's time has vanished.
_LIVE_PRESENT_NS = 150_000_000  # With live input, this applies to the agents that the frame lists.
_AHEAD_NS = 50_000_000  # A state may be stamped this long after its frame.
_MOVING_MPS, _MOVED_M = 0.5, 0.5  # below these, motion does not show a heading
_MAX_SIZE_M = 100  # A larger size is a mistake, and would hide the scene.


@dataclass(eq=False)
class Track:
    type: str = "unknown"
    size: tuple[float, float] | None = None  # length and width
    # x, y, heading, velocity x and velocity y, by timestamp. Absent values are NaN.
    states: dict[int, tuple[float, ...]] = field(default_factory=dict)

    def between(self, after_ns: int, until_ns: int) -> Floats:
        """[states][x, y, heading, velocity x, velocity y], oldest first."""
        stamps = sorted(each for each in self.states if after_ns < each <= until_ns)
        return np.array([self.states[each] for each in stamps]).reshape(-1, 5)

    def pose_at(self, time_ns: int, after_ns: int, until_ns: int) -> Floats | None:
        """x, y and heading: the latest state between these times, moved along its velocity to `time_ns`."""
        stamp_ns = max((each for each in self.states if after_ns < each <= until_ns), default=None)
        if stamp_ns is None:
            return None
        state = np.array(self.states[stamp_ns])
        heading = self._derive_heading(stamp_ns) if np.isnan(state[2]) else state[2]
        return np.append(state[:2] + np.nan_to_num(state[3:]) * (time_ns - stamp_ns) / 1e9, heading)

    def _derive_heading(self, stamp_ns: int) -> float:
        """From the latest sign of it: a velocity, a heading or a change of position."""
        states = self.between(min(self.states) - 1, stamp_ns)
        for state in states[::-1]:
            if length(moved := states[-1, :2] - state[:2]) > _MOVED_M:
                return float(direction(moved))
            if not np.isnan(state[2]):
                return float(state[2])
            if length(state[3:]) > _MOVING_MPS:
                return float(direction(state[3:]))
        return 0.0


@dataclass(frozen=True, eq=False)
class Modes:
    probability: Floats  # [modes], likeliest first
    position: Floats  # [modes][points][2]
    scale: Floats  # [modes][points][2]
    origin: Floats  # [2]
    origin_heading: float


@dataclass(frozen=True, eq=False)
class Snapshot:
    """The scene as of one frame."""

    number: int  # among the recording's frames, from 0
    frame_id: int
    timestamp_ns: int
    map: Map
    ego_id: str
    tracks: Mapping[str, Track]  # from one reset to the next, so with the future too
    listed: Collection[str]  # the ids in the frame itself
    is_live: bool
    forecasts: Mapping[str, Modes] = field(default_factory=dict)
    model: pb.ModelInfo | None = None
    status: str | None = None  # of the frame's reply; None if no forecasts were asked for

    def absence(self) -> str | None:
        """Why the frame has no forecasts, if they were asked for and it has none."""
        if self.status is None or self.forecasts:
            return None
        return "the reply lists no agent" if self.status == "ok" else f"the reply's status is {self.status}"

    def poses(self) -> dict[str, Floats]:
        """x, y and heading of each agent that is present. A forecast's origin is preferred."""
        now_ns, poses = self.timestamp_ns, {}
        for name, track in self.tracks.items():
            if name in self.forecasts:
                poses[name] = np.append(self.forecasts[name].origin, self.forecasts[name].origin_heading)
                continue
            age_ns = _LIVE_PRESENT_NS + 1 if self.is_live and name in self.listed else _PRESENT_NS
            pose = track.pose_at(now_ns, now_ns - age_ns, now_ns)
            if pose is None and name in self.listed:
                pose = track.pose_at(now_ns, now_ns, now_ns + _AHEAD_NS)
            if pose is not None:
                poses[name] = pose
        return poses


def snapshots_of(requests: Sequence[pb.Request]) -> list[Snapshot]:
    snapshots: list[Snapshot] = []
    tracks: dict[str, Track] = defaultdict(Track)
    sent_map, lane_map, ego_id, is_live = pb.Map(), Map(), "", True
    for request in requests:
        frame = request.frame
        is_live = input_kind_of(request.hello) == "live" if request.HasField("hello") else is_live
        goes_back = snapshots and frame.timestamp_ns < snapshots[-1].timestamp_ns - _MAX_LATE_NS
        if request.HasField("reset") or (request.HasField("frame") and goes_back):
            tracks = defaultdict(Track)
        if not request.HasField("frame"):
            continue
        if frame.HasField("map") and frame.map != sent_map:
            sent_map, lane_map = frame.map, Map.from_proto(frame.map)
        ego_id = frame.ego_id if frame.HasField("ego_id") else ego_id
        for agent in frame.agents:
            for state in agent.states:
                if values := _values_of(state):
                    track = tracks[str(agent.id)]
                    track.type = AGENT_TYPES.name(agent.type)
                    if 0 < agent.length <= _MAX_SIZE_M and 0 < agent.width <= _MAX_SIZE_M:
                        track.size = (agent.length, agent.width)
                    track.states[state.timestamp_ns if state.HasField("timestamp_ns") else frame.timestamp_ns] = values
        listed = {str(agent.id) for agent in frame.agents}
        snapshots.append(
            Snapshot(len(snapshots), frame.id, frame.timestamp_ns, lane_map, ego_id, tracks, listed, is_live)
        )
    return snapshots


def _values_of(state: pb.State) -> tuple[float, ...] | None:
    """None if the state cannot be drawn."""
    if not (
        state.HasField("x")
        and state.HasField("y")
        and all(abs(each) <= 1e8 for each in (state.x, state.y, state.heading))
    ):
        return None
    velocity = (state.velocity_x, state.velocity_y)
    has_velocity = (
        state.HasField("velocity_x") and state.HasField("velocity_y") and all(abs(each) <= 200 for each in velocity)
    )
    heading = state.heading if state.HasField("heading") else np.nan
    return (state.x, state.y, heading, *(velocity if has_velocity else (np.nan, np.nan)))


def forecasts_from_daemon(
    snapshots: Sequence[Snapshot], requests: Sequence[pb.Request], connect: Callable[..., Client]
) -> list[Snapshot]:
    """Replays the recording as far as the last of these snapshots."""
    wanted, answered, number = {each.number: each for each in snapshots}, [], 0
    with connect(**session_options(requests[0].hello)) as client:
        for request in requests:
            if request.HasField("reset"):
                client.reset()
            elif request.HasField("frame") and number <= snapshots[-1].number:
                forecast = client.predict(request.frame)
                if number in wanted:
                    arrays = (
                        forecast.probability,
                        forecast.position,
                        forecast.scale,
                        forecast.origin,
                        forecast.origin_heading,
                    )
                    modes = {name: Modes(*values) for name, *values in zip(forecast.ids, *arrays, strict=True)}
                    answered.append(
                        replace(wanted[number], forecasts=modes, model=client.info.model, status=forecast.status)
                    )
                number += 1
    return answered


def forecasts_from_file(snapshots: Sequence[Snapshot], path: Path) -> list[Snapshot]:
    """From the output of trajctl replay, which has a line for each frame."""
    wanted, answered = {each.number: each for each in snapshots}, []
    with path.open("rb") as file:
        for number, line in enumerate(file):
            if number not in wanted:
                continue
            try:
                reply = json.loads(line)
                answers = (reply["frame_id"], reply["timestamp_ns"])
                status = str(reply.get("status", "ok"))
                modes = {agent["id"]: _modes_of(agent) for agent in reply["agents"]}
            except (LookupError, TypeError, ValueError) as error:
                raise InputError(
                    f"{path}, line {number + 1}: it is not a forecast as trajctl replay writes them"
                ) from error
            if answers != (wanted[number].frame_id, wanted[number].timestamp_ns):
                raise InputError(f"{path}, line {number + 1}: it answers a frame of another recording")
            answered.append(replace(wanted[number], forecasts=modes, status=status))
    if len(answered) < len(snapshots):
        raise InputError(f"{path} ends before frame {snapshots[len(answered)].frame_id}")
    return answered


def note_missing_forecasts(snapshots: Sequence[Snapshot], chosen: Collection[str]) -> None:
    if empty := [each for each in snapshots if each.absence()]:
        others = f"; {len(empty)} of the {len(snapshots)} frames have none" if len(empty) > 1 else ""
        note(f"frame {empty[0].frame_id} has no forecasts, since {empty[0].absence()}{others}")
    for name in chosen if any(each.forecasts for each in snapshots) else ():
        if not any(name in each.forecasts for each in snapshots):
            note(f"the agent {name} has no forecast in any frame that is drawn")


def _modes_of(agent: Any) -> Modes:
    def pairs(first: str, second: str) -> Floats:
        return np.array([(mode[first], mode[second]) for mode in agent["modes"]], dtype=np.float64).transpose(0, 2, 1)

    probability = np.array([mode["probability"] for mode in agent["modes"]], dtype=np.float64)
    x, y, heading = (float(agent["origin"][key]) for key in ("x", "y", "heading"))
    return Modes(probability, pairs("x", "y"), pairs("scale_along", "scale_across"), np.array([x, y]), heading)
