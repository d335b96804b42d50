"""Scores an Argoverse 2 scenario as the benchmark does: its marked tracks, from step 49."""

from collections.abc import Collection, Sequence

import numpy as np

from trajd import Client, Forecast, Frame, Map
from trajd import trajd_pb2 as pb
from trajd.data.argoverse import BENCHMARK_STEP, FOCAL, FUTURE_STEPS, SCORED, STEP_NS
from trajd.data.drives import Drive
from trajd.data.files import InputError
from trajd.data.scene import Scene
from trajd.data.tracks import Tracks
from trajd.planning import AgentForecast
from trajd.scoring.lanes import LaneFollower
from trajd.scoring.samples import Entry, Outcome, Plan, Subject, measure_jumps
from trajd.scoring.truth import Track

_STEPS = BENCHMARK_STEP + 1 + FUTURE_STEPS


def check_model(model: pb.ModelInfo) -> None:
    if model.step_ns != STEP_NS or model.horizon_steps < FUTURE_STEPS:
        raise InputError(
            f"the daemon's model forecasts {model.horizon_steps} steps of {model.step_ns / 1e9:g} s, "
            f"but the benchmark needs {FUTURE_STEPS} of {STEP_NS / 1e9:g} s; --every scores scenarios as drives"
        )


def score_scenario(drive: Drive, clients: Sequence[Client], plan: Plan, for_submission: bool) -> Outcome:
    scene = drive.scenes[0]
    if not scene.categories:
        raise InputError("it has no column object_category, which marks the tracks to score")
    tracks = Tracks.of(scene.states, STEP_NS, _STEPS)
    marked = [name for name, category in scene.categories.items() if category >= SCORED]
    focal = [name for name in marked if scene.categories[name] == FOCAL]
    complete = {
        name: row
        for row, name in enumerate(tracks.ids)
        if name in marked and tracks.present[row, BENCHMARK_STEP:].all()
    }
    if for_submission and len(focal) != 1:
        raise InputError(f"it has {len(focal)} focal tracks, not one")
    outcome = Outcome(plan, drives=1, without_future=int(not complete), focal_left_out=len({*focal} - {*complete}))
    for _ in range(len(marked) - len(complete)):
        outcome.leave_out("incomplete_future")
    entered = focal if for_submission else []
    if wanted := {*entered, *complete}:
        forecasts = [_forecast(scene, client, wanted, plan.with_map) for client in clients]
        outcome.warnings.update(each.code for each in forecasts[0].warnings)
        for agent in (_agent(forecasts[0], name) for name in entered):
            position = agent.position[:, :FUTURE_STEPS].copy()
            outcome.entries.append(Entry(scene.name, agent.id, agent.probability, position))
        if complete:
            next_forecast = clients[0].predict(_frame(scene, BENCHMARK_STEP + 1, BENCHMARK_STEP + 1, complete, None))
            _score_tracks(drive, tracks, complete, forecasts, next_forecast, outcome)
    return outcome


def _score_tracks(
    drive: Drive, tracks: Tracks, rows: dict[str, int], forecasts: list[Forecast], later: Forecast, outcome: Outcome
) -> None:
    scene = drive.scenes[0]
    lanes = LaneFollower(scene.map or Map())
    types = dict(zip(scene.states.ids, scene.states.types, strict=True))
    warned = {each.agent_id for each in forecasts[0].warnings}
    for name, row in rows.items():
        position, velocity = tracks.position[row, BENCHMARK_STEP:], tracks.velocity[row, BENCHMARK_STEP].copy()
        if not (np.abs(position) <= 1e8).all():
            raise InputError(f"the future of the track {name} is not finite, or out of bounds")
        track = Track(name, np.arange(BENCHMARK_STEP, _STEPS) * STEP_NS, position, "drive_ends")
        number = BENCHMARK_STEP - scene.frames[0][0]
        subject = Subject((drive.source, 0, name, 0), types[name], number, BENCHMARK_STEP, velocity)
        groups = ("focal",) * (scene.categories[name] == FOCAL) + ("warned",) * (name in warned)
        agents = [_agent(each, name) for each in forecasts]
        samples = outcome.score(subject, track, agents, lambda: lanes, groups)
        if next_agent := later.agent(name):
            measure_jumps(samples, agents[0], next_agent)


def _frame(scene: Scene, first_step: int, step: int, wanted: Collection[str], lane_map: Map | None) -> Frame:
    """Only the wanted tracks are decoded."""
    states = scene.states[(first_step * STEP_NS <= scene.timestamps_ns) & (scene.timestamps_ns <= step * STEP_NS)]
    states.priorities[:] = ["high" if name in wanted else "context_only" for name in states.ids]
    return Frame(step * STEP_NS, states, lane_map, scene.ego_id or "")


def _forecast(scene: Scene, client: Client, wanted: set[str], with_map: bool) -> Forecast:
    """One frame carries the whole past."""
    forecast = client.predict(_frame(scene, 0, BENCHMARK_STEP, wanted, scene.map if with_map else None))
    if missing := sorted(wanted - set(forecast.ids)):
        causes = [each.message for each in forecast.warnings if each.agent_id in (None, missing[0])]
        cause = "; ".join(causes) or f"it has no state at step {BENCHMARK_STEP}"
        raise InputError(f"the track {missing[0]} got no forecast: {cause}")
    return forecast


def _agent(forecast: Forecast, name: str) -> AgentForecast:
    agent = forecast.agent(name)
    assert agent is not None
    return agent
