"""Runs SUMO, and makes smooth tracks of what it writes."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow.compute
import pyarrow.csv

from trajd.arrays import Floats, Ints
from trajd.data.tracks import type_row
from trajd.geometry import direction, length, unit, wrap
from trajd.simulator.demand import DEMAND_FILE, Demand
from trajd.simulator.network import NETWORK_FILE, Network
from trajd.simulator.programs import run

SAMPLE_S = 0.2
_SHORTEST_TRACK = 20  # samples


@dataclass(frozen=True, eq=False)
class Traffic:
    """Tracks, one after the other, with a sample every SAMPLE_S."""

    types: Ints  # [tracks], as type_row gives them
    born: Ints  # [tracks]: the number of its first sample
    rows: Ints  # [tracks + 1]: where its samples start
    poses: Floats  # [samples][x, y, heading], of the body's centre; the heading is not wrapped
    lanes: Ints  # [samples]: an index into the network's lanes, or -1


def run_traffic(network: Network, demand: Demand, folder: Path, duration_s: float, seed: int) -> Traffic:
    demand.write(folder)
    options = {
        "net-file": NETWORK_FILE,
        "additional-files": DEMAND_FILE,
        "end": duration_s,
        "seed": seed,
        "step-length": SAMPLE_S,
        "step-method.ballistic": True,
        "lateral-resolution": 1.0,  # Without the sublane model, a change of lane is a jump.
        "time-to-teleport": -1,
        "collision.action": "none",
        "ignore-junction-blocker": 10,
        "ignore-route-errors": True,
        "max-depart-delay": 4,
        "eager-insert": True,
        "no-step-log": True,
        "precision": 3,
        "fcd-output": "tracks.csv",
        "fcd-output.attributes": "id,x,y,angle,lane",
        "output.column-header": "plain",
    }
    run("sumo", folder, options)
    table = pyarrow.csv.read_csv(
        folder / "tracks.csv", pyarrow.csv.ReadOptions(use_threads=False), pyarrow.csv.ParseOptions(delimiter=";")
    )
    table = table.filter(pyarrow.compute.is_valid(table["id"]))
    order = np.argsort(table["id"].to_numpy(), kind="stable")
    traveller, time_s, x, y, angle = (table[name].to_numpy()[order] for name in ("id", "time", "x", "y", "angle"))
    lanes = pyarrow.compute.index_in(table["lane"], pyarrow.array(network.lanes)).fill_null(-1).to_numpy()[order]
    tracks = [
        rows
        for rows in np.split(np.arange(len(x)), np.flatnonzero(np.diff(traveller)) + 1)
        if len(rows) >= _SHORTEST_TRACK
    ]
    front, heading, who = np.column_stack([x, y]), np.radians(90 - angle), [traveller[rows[0]] for rows in tracks]
    poses = [_poses(front[rows], heading[rows], demand.lengths_m[each]) for each, rows in zip(who, tracks, strict=True)]
    return Traffic(
        types=np.array([type_row(demand.types[each]) for each in who]),
        born=np.array([round(time_s[rows[0]] / SAMPLE_S) for rows in tracks]),
        rows=np.cumsum([0, *map(len, tracks)]),
        poses=np.concatenate(poses).astype(np.float32),
        lanes=lanes[np.concatenate(tracks)].astype(np.int16),
    )


def _poses(front: Floats, heading: Floats, length_m: float) -> Floats:
    """SUMO moves the front bumper along polylines, and a pedestrian, who has no length, from stripe to stripe."""
    centre = _smooth(front - unit(heading) * length_m / 2, 1.8 if length_m else 4.0)
    move = np.gradient(centre, axis=0)
    # The body points where it goes, and stays so while it stands.
    latest = np.maximum.accumulate(np.where(length(move) > 0.3 * SAMPLE_S, np.arange(len(move)), 0))
    course = np.where(latest > 0, direction(move)[latest], heading[0])
    if length_m:
        course = heading + np.clip(wrap(course - heading), -0.2, 0.2) * 0.8
    return np.column_stack([centre, _smooth(np.unwrap(course)[:, None], 1.5)])


def _smooth(values: Floats, width: float) -> Floats:
    """With a Gaussian of `width` samples. The ends carry on as they were going."""
    reach = int(3 * width)
    kernel = np.exp(-0.5 * (np.arange(-reach, reach + 1) / width) ** 2)
    padded = np.pad(values, ((reach, reach), (0, 0)), "reflect", reflect_type="odd")
    return np.column_stack([np.convolve(column, kernel / kernel.sum(), "valid") for column in padded.T])
