"""The file that the Argoverse 2 leaderboard takes."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from trajd.scoring.samples import Entry

_LEADERBOARD_MODES = 6


def write_submission(path: Path, entries: Sequence[Entry]) -> None:
    """One row for each of a focal track's likeliest modes."""
    rows = []
    for entry in entries:
        kept = entry.probability[:_LEADERBOARD_MODES].astype(np.float64)
        rows += [
            {
                "scenario_id": entry.scenario_id,
                "track_id": entry.track_id,
                "probability": probability,
                "predicted_trajectory_x": points[:, 0],
                "predicted_trajectory_y": points[:, 1],
            }
            for probability, points in zip(kept / kept.sum(), entry.position, strict=False)
        ]
    pq.write_table(pa.Table.from_pylist(rows), path)
