"""Runs one scene through a daemon and through PyTorch, and reports how far apart they are."""

import hashlib
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from trajd import Client, Forecast, Frame, Map
from trajd import trajd_pb2 as pb
from trajd.arrays import Floats
from trajd.data.files import InputError
from trajd.data.scene import Scene
from trajd.data.tracks import Tracks
from trajd.geometry import wrap
from trajd.kit.agreement import Agreement, Outputs, across_the_wrap, compare
from trajd.kit.ring_road import ring_road
from trajd.kit.window import read_window, within_limits
from trajd.qcnet.network import Modes, QCNet
from trajd.qcnet.polygons import Polygons

_EXTRA_STEPS = 3  # before the history window, which must not matter
_CHANGED_INPUT = ("bad_value", "track_jumped", "too_many_agents", "too_many_polygons")


@dataclass
class Verification:
    model: Path
    model_hash: str
    info: pb.Welcome
    scene: str
    verdict: str = "differs"  # or "rounding", "fast_rounding" or "other_model"
    reason: str = ""
    ids: list[str] = field(default_factory=list)  # of the agents that were forecast
    polygons: int = 0
    agreements: dict[str, Agreement] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    @property
    def passed(self) -> bool:
        return self.verdict in ("rounding", "fast_rounding")


class _WrongAnswer(Exception):
    """The daemon's forecast has not the form that the model gives, so no distance can be measured."""


def verify(network: QCNet, model: Path, scene: Scene, connect: Callable[..., Client]) -> Verification:
    model_hash = hashlib.sha256(model.read_bytes()).hexdigest()
    with connect(grid_origin_ns=0, max_gap_ns=0, input="verbatim", supersede=False, reconnect=False) as client:
        result = Verification(model, model_hash, client.info, scene.name)
        if client.info.model.hash == model_hash:
            part = within_limits(scene, client.info.limits)
            forecast = _stream(client, part)
            result.info.model.CopyFrom(client.status().model)  # It may have been reloaded meanwhile.
    if (served := result.info.model).hash != model_hash:
        result.verdict = "other_model"
        result.reason = f'the daemon serves another model: "{served.name}", whose SHA-256 begins {served.hash[:12]}'
        return result
    result.notes += _cut_notes(scene, part)
    try:
        _measure(result, network, part, forecast)
    except _WrongAnswer as error:
        result.reason = str(error)
    return result


def choose_scene(network: QCNet, path: Path | None, frame_id: int | None) -> Scene:
    if path is None and frame_id is not None:
        raise InputError("--frame chooses a frame of --scene")
    step_ns, steps = round(network.hyper.step_seconds * 1e9), network.hyper.window_steps + _EXTRA_STEPS
    return read_window(path, frame_id, step_ns, steps) if path else ring_road(step_ns, steps)


def _stream(client: Client, scene: Scene) -> Forecast:
    """Sends a step at a time, so that the forecast comes from the daemon's cache. Only the last step is decoded."""
    for step, stamp_ns in scene.frames:
        states = scene.states[scene.timestamps_ns == stamp_ns]
        if step != scene.frames[-1][0]:
            states.priorities[:] = "context_only"
        forecast = client.predict(Frame(stamp_ns, states, None if step else scene.map, id=step))
        if causes := [each for each in forecast.warnings if forecast.status != "ok" or each.code in _CHANGED_INPUT]:
            raise InputError(f"the daemon did not take the scene as it is: {causes[0].message}")
    return forecast


def _cut_notes(whole: Scene, part: Scene) -> list[str]:
    def sizes(scene: Scene) -> tuple[int, int]:
        lane_map = scene.map or Map()
        return len(set(scene.states.ids)), len(lane_map.lanes) + len(lane_map.crosswalks)

    return [
        f"to stay within limits, both sides got only the nearest {kept} of the scene's {total} {what}"
        for what, total, kept in zip(("tracks", "lanes and crosswalks"), sizes(whole), sizes(part), strict=True)
        if kept < total
    ]


def _measure(result: Verification, network: QCNet, scene: Scene, forecast: Forecast) -> None:
    polygons = Polygons.of(scene.map or Map())
    tracks = Tracks.of(scene.states, round(network.hyper.step_seconds * 1e9), len(scene.frames))
    now = scene.states[(scene.timestamps_ns == scene.frames[-1][1]) & (scene.states.priorities == "normal")]
    result.ids, result.polygons = now.ids.tolist(), len(polygons.poses)
    cap, precision = result.info.limits.max_neighbours, result.info.backend.precision
    float32, _ = _run(network.float(), polygons, tracks, cap, result.ids)
    float64, wrap_distances = _run(network.double(), polygons, tracks, cap, result.ids)
    if not all(np.isfinite(each).all() for each in (*float32.values(), *float64.values())):
        raise InputError(f"PyTorch's forecast with {result.model} is not finite, so its weights are unsound")
    daemon = _in_model_order(forecast, result.ids, now.position, float64)
    excused = across_the_wrap(daemon, float64, wrap_distances, precision)
    result.notes += [
        f"the agent {result.ids[row]} is left out: a proposed heading lies on ±π, where the network itself jumps"
        for row in np.flatnonzero(excused)
    ]
    result.agreements = compare(daemon, float32, float64, precision, ~excused)
    if off := [name for name, agreement in result.agreements.items() if not agreement.holds]:
        what, agent = off[0].replace("_", " "), result.ids[result.agreements[off[0]].worst_agent]
        result.reason = f"the {what} differs by more than rounding, most of all for the agent {agent}"
        if precision == "fast":
            result.reason += "; if precision = exact passes, this model is too touchy for fast"
    elif precision == "fast":
        result.verdict, result.reason = "fast_rounding", "the difference is within what precision = fast may round"
    else:
        result.verdict, result.reason = "rounding", "the difference is rounding"


def _run(network: QCNet, polygons: Polygons, tracks: Tracks, cap: int, ids: list[str]) -> tuple[Outputs, Floats]:
    """The forecasts of these agents, and how near each one's proposed headings come to +-pi."""
    runs: list[Modes] = []
    with network.register_forward_hook(lambda _module, _inputs, modes: runs.append(modes)):
        decoded, outputs = network.forecast(polygons, tracks, cap)
    rows = [decoded.index(each) for each in ids]
    proposed = runs[0].proposed_heading
    headings = np.zeros((len(decoded), 1)) if proposed is None else wrap(proposed.flatten(1).numpy())
    return {name: each[rows] for name, each in outputs.items()}, math.pi - np.abs(headings[rows]).max(axis=1)


def _in_model_order(forecast: Forecast, ids: list[str], origins: Floats, like: Outputs) -> Outputs:
    """Modes are matched by their index, and never by nearness, which would hide a probability on the wrong mode."""
    if missing := [each for each in ids if each not in forecast.ids]:
        causes = [each.message for each in forecast.warnings if each.agent_id == missing[0]]
        raise _WrongAnswer(f"the agent {missing[0]} got no forecast: {'; '.join(causes) or 'no warning says why'}")
    if len(forecast.ids) != len(ids):
        raise _WrongAnswer(f"the daemon forecast {len(forecast.ids)} agents, and {len(ids)} were asked for")
    rows = np.array([forecast.ids.index(each) for each in ids])
    indices = forecast.mode_index[rows]
    if forecast.position.shape != like["offset"].shape or (np.sort(indices) != np.arange(indices.shape[1])).any():
        raise _WrongAnswer("the daemon's modes or points are not the model's")
    if (np.diff(forecast.probability) > 0).any():
        raise _WrongAnswer("the daemon's modes do not come likeliest first")
    at = (rows[:, None], indices.argsort())
    outputs = {
        "offset": forecast.position[at] - origins[:, None, None],
        "scale": forecast.scale[at],
        "probability": forecast.probability[at],
    }
    if forecast.heading_concentration is not None:
        outputs |= {"heading": forecast.heading[at], "concentration": forecast.heading_concentration[at]}
    if outputs.keys() != like.keys():
        raise _WrongAnswer("the daemon and the model disagree on whether headings are predicted")
    return outputs
