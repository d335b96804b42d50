"""Chooses the frames and the view, and writes a picture or an animation."""

import warnings
from collections.abc import Collection, Sequence
from functools import lru_cache
from pathlib import Path

import numpy as np
from matplotlib.animation import FFMpegWriter, PillowWriter
from matplotlib.figure import Figure
from tqdm import tqdm

from trajd.arrays import Floats
from trajd.data.argoverse import BENCHMARK_STEP
from trajd.data.files import InputError, replacing
from trajd.geometry import length
from trajd.plot.picture import ASPECT, INCHES, draw, short_id
from trajd.plot.replay import Snapshot
from trajd.plot.roads import Roads

_STILLS, _ANIMATIONS = (".png", ".svg", ".pdf"), (".gif", ".mp4")
_STILL_DPI, _ANIMATION_DPI = 130, 80
_MOST_GIF_FRAMES = 1200  # All of them are held in memory.
_NEARBY_M, _NARROWEST_M = 55.0, 60.0
_CAMERA_FRAMES = 20  # over which an animation's view is smoothed
_NO_POINTS = np.zeros((0, 2))


def choose_snapshots(
    snapshots: Sequence[Snapshot], output: Path, first_id: int | None, last_id: int | None
) -> list[Snapshot]:
    suffix = output.suffix.lower()
    if suffix not in _STILLS + _ANIMATIONS:
        raise InputError(f"{output} must end in one of {', '.join(_STILLS + _ANIMATIONS)}")
    if suffix == ".mp4" and not FFMpegWriter.isAvailable():
        raise InputError("an .mp4 needs ffmpeg; install that, or write a .gif")
    ids = [each.frame_id for each in snapshots]
    if not ids:
        raise InputError("the recording has no frames")

    def place_of(frame_id: int | None, otherwise: int, start: int = 0) -> int:
        if frame_id is not None and frame_id not in ids[start:]:
            raise InputError(f"there is no frame {frame_id} from frame {ids[start]} to frame {ids[-1]}")
        return otherwise if frame_id is None else ids.index(frame_id, start)

    if suffix in _STILLS:
        if last_id is not None:
            raise InputError(f"--last-frame is for an animation, and {output} is a picture")
        return [snapshots[place_of(first_id, ids.index(BENCHMARK_STEP) if BENCHMARK_STEP in ids else len(ids) // 2)]]
    first = place_of(first_id, 0)
    chosen = list(snapshots[first : place_of(last_id, len(ids) - 1, first) + 1])
    if suffix == ".gif" and len(chosen) > _MOST_GIF_FRAMES:
        raise InputError(f"a .gif takes {_MOST_GIF_FRAMES} frames at most; pass --last-frame, or write an .mp4")
    return chosen


def full_ids(snapshots: Sequence[Snapshot], names: Sequence[str]) -> list[str]:
    """An agent may be named as its label shows it."""
    ids = sorted({name for each in snapshots for name in each.listed})
    by_label = {short_id(name): name for name in ids} | {name: name for name in ids}
    return [by_label.get(name, name) for name in names]


def write_picture(
    output: Path,
    title: str,
    snapshots: Sequence[Snapshot],
    chosen: Collection[str],
    width_m: float | None,
    in_view: Floats = _NO_POINTS,
) -> None:
    """`in_view` is [points][2]: what the view should hold beside the agents."""
    for name in chosen:
        if not any(name in each.poses() for each in snapshots):
            raise InputError(f"the agent {name} is in no frame that is drawn")
    centres, needed_m = _camera(snapshots, chosen, in_view)
    figure = Figure(INCHES)
    roads_of = lru_cache(maxsize=1)(Roads)

    def show(place: int) -> None:
        draw(
            figure, title, snapshots[place], roads_of(snapshots[place].map), centres[place], width_m or needed_m, chosen
        )

    suffix = output.suffix.lower()
    with replacing(output) as partial, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        if suffix in _STILLS:
            show(0)
            figure.savefig(partial, dpi=_STILL_DPI, format=suffix[1:])
            return
        intervals_ns = [each for each in np.diff([snapshot.timestamp_ns for snapshot in snapshots]) if each > 0]
        rate = int(np.clip(np.round(1e9 / np.median(intervals_ns or [1e8])), 1, 50))
        writer = (PillowWriter if suffix == ".gif" else FFMpegWriter)(fps=rate)
        with writer.saving(figure, partial, _ANIMATION_DPI):
            for place in tqdm(range(len(snapshots)), unit="frame", disable=None, leave=False):
                show(place)
                writer.grab_frame()


def _camera(snapshots: Sequence[Snapshot], chosen: Collection[str], in_view: Floats) -> tuple[Floats, float]:
    """The centre of each snapshot's view, and the width of them all."""
    boxes = [
        (place, box) for place, each in enumerate(snapshots) if (box := _interest(each, chosen, in_view)) is not None
    ]
    if not boxes:
        return np.zeros((len(snapshots), 2)), _NARROWEST_M
    places, corners = np.array([place for place, _ in boxes]), np.array([box for _, box in boxes])
    middles = corners.mean(axis=1)
    centres = []
    for place in range(len(snapshots)):
        apart = np.abs(places - place)
        # When the scene jumps, as when a log loops, the view jumps with it instead of panning.
        is_same_place = length(middles - middles[apart.argmin()]) < 2 * _NEARBY_M
        weights = np.exp(-(((apart - apart.min()) / _CAMERA_FRAMES) ** 2)) * is_same_place
        centres.append(np.average(middles, axis=0, weights=weights))
    widths = ((corners[:, 1] - corners[:, 0]) * [1, ASPECT]).max(axis=1)
    return np.array(centres), max(1.15 * float(np.median(widths)), _NARROWEST_M)


def _interest(snapshot: Snapshot, chosen: Collection[str], in_view: Floats) -> Floats | None:
    """The corners of a box around the chosen agents and their modes, or else around the densest traffic."""
    poses = {name: pose[:2] for name, pose in snapshot.poses().items() if not chosen or name in chosen}
    if not poses:
        return None
    points = np.array(list(poses.values()))
    if chosen:
        ends = [snapshot.forecasts[name].position[:, -1] for name in poses if name in snapshot.forecasts]
    else:
        apart_m = length(points[:, None] - points)
        middle = points[np.maximum(_NEARBY_M - apart_m, 0).sum(axis=1).argmax()]
        ends = [modes.position[:1, -1] for modes in snapshot.forecasts.values()]
    points = np.concatenate([points, in_view, *ends])
    if not chosen:
        points = points[length(points - middle) < _NEARBY_M]
    return np.array([points.min(axis=0), points.max(axis=0)])
