"""Scores a daemon on a folder of Argoverse 2 scenarios."""

from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from queue import SimpleQueue

import numpy as np
from tqdm import tqdm

from trajd import Client, Disconnected, Forecast, Frame, Map, Rejected
from trajd import trajd_pb2 as pb
from trajd.arrays import Floats
from trajd.data.argoverse import (
    BENCHMARK_STEP,
    FOCAL,
    FUTURE_STEPS,
    SCORED,
    STEP_NS,
    read_scenario,
)
from trajd.data.files import InputError, note
from trajd.data.metrics import constant_velocity, fan, score
from trajd.data.scene import Scene
from trajd.data.sources import find_sources
from trajd.data.tracks import Tracks
from trajd.geometry import length

STANDING_MPS = 0.5
_TIMES_S = np.arange(1, FUTURE_STEPS + 1) * STEP_NS / 1e9


@dataclass(frozen=True)
class TrackScore:
    groups: tuple[str, ...]
    scores: dict[str, dict[str, float]]  # by forecaster, then by metric


@dataclass(frozen=True, eq=False)
class Entry:
    """A focal track's forecast, for the leaderboard."""

    scenario_id: str
    track_id: str
    probability: Floats  # [modes]
    position: Floats  # [modes][points][2]


@dataclass
class Outcome:
    tracks: list[TrackScore] = field(default_factory=list)
    entries: list[Entry] = field(default_factory=list)
    warnings: Counter[str] = field(default_factory=Counter)
    skipped: dict[str, str] = field(default_factory=dict)  # the cause, by folder
    left_out: Counter[str] = field(default_factory=Counter)  # tracks with an incomplete future, by group
    scenarios: int = 0
    without_future: int = 0


def evaluate(
    dataset: Path, connect: Callable[..., Client], sessions: int, with_map: bool, for_submission: bool
) -> tuple[pb.Welcome, Outcome]:
    folders = [source.paths[0] for source in find_sources([dataset])]
    idle: SimpleQueue[Client] = SimpleQueue()

    def run(folder: Path) -> Outcome:
        client = idle.get()
        try:
            return _run_scenario(read_scenario(folder), client, with_map, for_submission)
        except (InputError, OSError, Rejected) as error:
            return Outcome(skipped={str(folder): str(error)})
        finally:
            idle.put(client)

    total = Outcome()
    with ExitStack() as stack:
        for _ in range(min(sessions, len(folders))):
            try:
                client = stack.enter_context(connect(grid_origin_ns=0, max_gap_ns=0, input="verbatim", supersede=False))
            except Disconnected as error:
                if idle.empty() or error.daemon_code != "too_many_sessions":
                    raise
                break
            idle.put(client)
        _check_model(client.info.model)
        pool = ThreadPoolExecutor(idle.qsize())
        stack.callback(pool.shutdown, cancel_futures=True)
        for outcome in tqdm(pool.map(run, folders), total=len(folders), unit="scenario", disable=None, leave=False):
            for folder, cause in outcome.skipped.items():
                note(f"skipped {Path(folder).name}: {cause}")
            total.tracks += outcome.tracks
            total.entries += outcome.entries
            total.warnings += outcome.warnings
            total.left_out += outcome.left_out
            total.skipped |= outcome.skipped
            total.scenarios += outcome.scenarios
            total.without_future += outcome.without_future
    if not total.scenarios:
        raise InputError(f"{dataset} holds no scenario that can be used")
    return client.info, total


def _check_model(model: pb.ModelInfo) -> None:
    if model.step_ns != STEP_NS or model.horizon_steps < FUTURE_STEPS:
        raise InputError(
            f"the daemon's model forecasts {model.horizon_steps} steps of {model.step_ns / 1e9:g} s, "
            f"but the benchmark needs {FUTURE_STEPS} of {STEP_NS / 1e9:g} s"
        )


def _run_scenario(scene: Scene, client: Client, with_map: bool, for_submission: bool) -> Outcome:
    if not scene.categories:
        raise InputError("it has no column object_category, which marks the tracks to score")
    tracks = Tracks.of(scene.states, STEP_NS, BENCHMARK_STEP + 1 + FUTURE_STEPS)
    categories = np.array([scene.categories[name] for name in tracks.ids])
    (scored,) = np.nonzero((categories >= SCORED) & tracks.present[:, BENCHMARK_STEP:].all(axis=1))
    entered = [name for name, category in scene.categories.items() if for_submission and category == FOCAL]
    if for_submission and len(entered) != 1:
        raise InputError(f"it has {len(entered)} focal tracks, not one")
    outcome = Outcome(scenarios=1, without_future=int(not len(scored)))
    complete = {tracks.ids[track] for track in scored}
    for name, category in scene.categories.items():
        if category >= SCORED and name not in complete:
            outcome.left_out.update(("scored", "focal") if category == FOCAL else ("scored",))
    wanted = {*entered, *complete}
    if not wanted:
        return outcome

    forecast = _forecast(scene, client, wanted, with_map)
    outcome.warnings.update(each.code for each in forecast.warnings)
    modes = {
        name: (forecast.position[row, :, :FUTURE_STEPS], forecast.probability[row])
        for row, name in enumerate(forecast.ids)
    }
    outcome.entries = [Entry(scene.name, name, modes[name][1], modes[name][0]) for name in entered]
    for track in scored:
        origin, truth = tracks.position[track, BENCHMARK_STEP], tracks.position[track, BENCHMARK_STEP + 1 :]
        if not (np.abs(truth) <= 1e8).all():
            raise InputError(f"the future of the track {tracks.ids[track]} is not finite, or out of bounds")
        velocity, heading = tracks.velocity[track, BENCHMARK_STEP], tracks.heading[track, BENCHMARK_STEP]
        scores = {
            "model": score(*modes[tracks.ids[track]], truth),
            "constant_velocity": score(origin + constant_velocity(velocity, _TIMES_S), np.ones(1), truth),
            "fan": score(origin + fan(velocity, heading, _TIMES_S), np.ones(6), truth),
        }
        groups = ("scored", "standing" if length(velocity) < STANDING_MPS else "moving")
        outcome.tracks.append(TrackScore(groups + ("focal",) * int(categories[track] == FOCAL), scores))
    return outcome


def _forecast(scene: Scene, client: Client, wanted: set[str], with_map: bool) -> Forecast:
    """One frame carries the whole past. Only the wanted tracks are decoded."""
    now_ns = BENCHMARK_STEP * STEP_NS
    past = scene.states[scene.timestamps_ns <= now_ns]
    past.priorities[:] = ["high" if name in wanted else "context_only" for name in past.ids]
    client.reset()
    forecast = client.predict(Frame(now_ns, past, scene.map if with_map else Map(), scene.ego_id or ""))
    if missing := sorted(wanted - set(forecast.ids)):
        causes = [each.message for each in forecast.warnings if each.agent_id in (None, missing[0])]
        cause = "; ".join(causes) or f"it has no state at step {BENCHMARK_STEP}"
        raise InputError(f"the track {missing[0]} got no forecast: {cause}")
    return forecast
