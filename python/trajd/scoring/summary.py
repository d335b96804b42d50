"""Means, calibration and jumps over many samples, in the form of the report's JSON."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from trajd.arrays import Floats
from trajd.data.metrics import METRICS, MISS_M
from trajd.scoring.measures import COVERED_BY, Calibration, Jump
from trajd.scoring.samples import BASELINES, Sample

LEVELS = (0.5, 0.9, 0.99)
_BINS = 10


def summarise_scores(samples: Sequence[Sample]) -> dict[str, Any]:
    def means(rows: Sequence[Floats]) -> dict[str, float | None]:
        return dict(zip(METRICS, np.mean(rows, axis=0).tolist(), strict=True)) if rows else dict.fromkeys(METRICS)

    baselines: dict[str, dict[str, Any]] = {
        name: means([each.baselines[place] for each in samples]) for place, name in enumerate(BASELINES)
    }
    baselines["lane_following"]["on_lane"] = sum(each.is_on_lane for each in samples)
    return {
        "tracks": len(samples),
        "distinct_tracks": len({each.subject.key for each in samples}),
        **means([each.models[0] for each in samples]),
        **baselines,
    }


def summarise_calibration(samples: Sequence[Calibration]) -> dict[str, Any] | None:
    if not samples:
        return None
    probability = np.array([each.probability for each in samples])
    is_best = np.array([each.best for each in samples])[:, None] == np.arange(probability.shape[1])
    levels = np.array([each.levels for each in samples])
    places = np.minimum((probability * _BINS + 1e-6).astype(int), _BINS - 1)  # A float32's 0.7 is just below 0.7.
    bins = [
        {
            "from": place / _BINS,
            "to": (place + 1) / _BINS,
            "modes": int((places == place).sum()),
            "probability": float(probability[places == place].mean()),
            "best": float(is_best[places == place].mean()),
        }
        for place in np.unique(places).tolist()
    ]
    by_rank = zip(probability.mean(axis=0).tolist(), is_best.mean(axis=0).tolist(), strict=True)
    return {
        "samples": len(samples),
        "likeliest_is_best": float(is_best[:, 0].mean()),
        "error": sum(each["modes"] * abs(each["probability"] - each["best"]) for each in bins) / probability.size,
        "ranks": [{"probability": stated, "best": seen} for stated, seen in by_rank],
        "bins": bins,
        "coverage": {name: _coverage(levels[:, place]) for place, name in enumerate(COVERED_BY)},
    }


def _coverage(levels: Floats) -> list[dict[str, float]]:
    shares = {level: (levels <= level).mean(axis=0).tolist() for level in LEVELS}
    return [{"expected": level, "along": along, "across": across} for level, (along, across) in shares.items()]


def summarise_jumps(jumps: Sequence[Jump]) -> dict[str, Any] | None:
    if not jumps:
        return None
    distances_m = np.array([each.distance_m for each in jumps])
    return {
        "pairs": len(jumps),
        "interval_s": float(np.median([each.interval_ns for each in jumps])) / 1e9,
        "mean": float(distances_m.mean()),
        "median": float(np.median(distances_m)),
        "p95": float(np.percentile(distances_m, 95)),
        "over_2m": float((distances_m > MISS_M).mean()),
        "switches": float(np.mean([each.has_switched for each in jumps])),
    }
