"""One history window of a drive, as verbatim input that the daemon and PyTorch read alike."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from trajd import Crosswalk, Lane, Map, States
from trajd import trajd_pb2 as pb
from trajd.arrays import Floats
from trajd.data.argoverse import BENCHMARK_STEP
from trajd.data.drives import read_drives
from trajd.data.files import InputError
from trajd.data.model_input import ModelInput
from trajd.data.scene import Scene
from trajd.data.tracks import Tracks, type_row
from trajd.geometry import length
from trajd.names import AGENT_TYPES
from trajd.qcnet.polygons import Polygons

# These keep PyTorch's run in float64 to a few GB with a model of the authors' size.
_MAX_AGENTS, _MAX_POLYGONS = 64, 256
_MAX_POSITION_M = 1e8  # the daemon skips a lane beyond it


def read_window(path: Path, frame_id: int | None, step_ns: int, steps: int) -> Scene:
    """The window that ends at a frame, moved to the steps 0, 1, 2 and so on. Live tracks come repaired.

    The default is frame 49, or else the middle one.
    """
    requests = list(next(read_drives([path])).requests())
    places = {request.frame.id: place for place, request in enumerate(requests) if request.HasField("frame")}
    if frame_id is None and places:
        frame_id = BENCHMARK_STEP if BENCHMARK_STEP in places else list(places)[len(places) // 2]
    if frame_id is None or frame_id not in places:
        raise InputError(f"{path} has no frame {frame_id}" if places else f"{path} has no frames")
    lane_map, ego_id = pb.Map(), None
    with ModelInput(requests[0].hello, step_ns, steps, max_lanes=0) as seen:
        for request in requests[: places[frame_id] + 1]:
            if is_taken := seen.take(request):
                lane_map = request.frame.map if request.frame.HasField("map") else lane_map
                ego_id = request.frame.ego_id if request.frame.HasField("ego_id") else ego_id
        if not is_taken or not (tracks := seen.window().tracks).present[:, -1].any():
            raise InputError(f"frame {frame_id} of {path} has no agent to forecast; choose another with --frame")
    frames = [(step, step * step_ns) for step in range(steps)]
    return Scene(f"frame {frame_id} of {path}", _states(tracks, step_ns), frames, Map.from_proto(lane_map), ego_id)


def _states(tracks: Tracks, step_ns: int) -> States:
    """Of a track that has jumped, only the last stretch."""
    by_end = (tracks.present * np.arange(tracks.present.shape[1])).max(axis=1).argsort()
    rows = np.array(sorted({tracks.ids[row]: row for row in by_end}.values()))
    place, step = np.nonzero(tracks.present[rows])
    at, type_names = (rows[place], step), {type_row(name): name for name in AGENT_TYPES.numbers}
    ids, types = [tracks.ids[row] for row in at[0]], [type_names[row] for row in tracks.types[at[0]]]
    return States(ids, tracks.position[at], tracks.heading[at], tracks.velocity[at], types, "normal", step * step_ns)


def within_limits(scene: Scene, limits: pb.Limits) -> Scene:
    """The part of a window around its ego that the daemon takes whole. Agents past max_forecasts are context only."""
    states, is_now = scene.states, scene.timestamps_ns == scene.frames[-1][1]
    is_ego = is_now & (states.ids == scene.ego_id)
    centre = states.position[is_ego][0] if is_ego.any() else np.median(states.position[is_now], axis=0)
    ranked = dict.fromkeys(states.ids[np.lexsort([length(states.position - centre), ~is_now])])
    ids = list(ranked)[: min(limits.max_agents, _MAX_AGENTS)]
    states = states[np.isin(states.ids, np.array(ids, dtype=object))]
    states.priorities[:] = ["normal" if each in ids[: limits.max_forecasts] else "context_only" for each in states.ids]
    return replace(scene, states=states, map=_crop(scene.map or Map(), centre, limits), ego_id=None)


def _lines(element: Lane | Crosswalk) -> list[Floats]:
    if isinstance(element, Crosswalk):
        return [element.edge1, element.edge2]
    return [line for line in (element.centerline, element.left_boundary, element.right_boundary) if line is not None]


def _as_map(elements: Sequence[Lane | Crosswalk]) -> Map:
    return Map(
        [each for each in elements if isinstance(each, Lane)],
        [each for each in elements if isinstance(each, Crosswalk)],
    )


def _crop(lane_map: Map, centre: Floats, limits: pb.Limits) -> Map:
    distances_m = {}
    elements: list[Lane | Crosswalk] = [*lane_map.lanes, *lane_map.crosswalks]
    for element in {(type(each), each.id): each for each in elements}.values():
        vertices = np.concatenate([np.zeros((0, 2)), *_lines(element)])
        if len(vertices) and (np.abs(vertices) <= _MAX_POSITION_M).all():
            distances_m[element] = float(length(vertices - centre).min())
    kept: list[Lane | Crosswalk] = []
    polygons_left = min(limits.max_lanes, limits.max_resident_polygons, _MAX_POLYGONS)
    vertices_left = limits.max_map_points
    for element in sorted(distances_m, key=distances_m.__getitem__):
        polygons = Polygons.of(_as_map([element]))
        polygons_left -= len(polygons.poses)
        vertices_left -= len(polygons.points) + 3 * len(polygons.poses)
        if min(polygons_left, vertices_left) < 0:
            break
        kept += [element] * bool(len(polygons.poses))
    return _as_map(kept)
