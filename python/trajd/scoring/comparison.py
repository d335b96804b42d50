"""Compares two models on the same samples, with a paired bootstrap over whole drives or tracks."""

import math
from collections.abc import Hashable, Sequence
from statistics import NormalDist
from typing import Any

import numpy as np

from trajd.arrays import Floats
from trajd.data.metrics import METRICS
from trajd.scoring.samples import Sample

CONFIDENCE = 0.95
_RESAMPLES = 2000
_ENOUGH_DRIVES = 20  # to resample those, and not tracks
_FEWEST_CLUSTERS = 5  # for any interval


def compare(samples: Sequence[Sample], seed: int) -> dict[str, Any]:
    """A difference is the first model's mean less the second's, so it is negative where the first is better."""
    by_drive = len({each.subject.key[0] for each in samples}) >= _ENOUGH_DRIVES
    clusters = [each.subject.key[0] if by_drive else each.subject.key for each in samples]
    scores = np.array([each.models for each in samples])
    means, bounds = scores.mean(axis=0), interval(scores[:, 0] - scores[:, 1], clusters, seed)
    return {
        "samples": len(samples),
        "resampled_by": "drive" if by_drive else "track",
        "clusters": len(set(clusters)),
        **{
            metric: {
                "model": float(means[0, place]),
                "other": float(means[1, place]),
                "difference": float(means[0, place] - means[1, place]),
                "interval": None if bounds is None else bounds[:, place].tolist(),
            }
            for place, metric in enumerate(METRICS)
        },
    }


def interval(differences: Floats, clusters: Sequence[Hashable], seed: int) -> Floats | None:
    """[low, high][metrics], for the mean of [samples][metrics]. A cluster's samples are drawn together."""
    places = {cluster: place for place, cluster in enumerate(dict.fromkeys(clusters))}
    if len(places) < _FEWEST_CLUSTERS:
        return None
    totals = np.zeros((len(places), differences.shape[1] + 1))  # The last column counts the samples.
    np.add.at(totals, [places[each] for each in clusters], np.column_stack([differences, np.ones(len(differences))]))
    rng, size = np.random.default_rng(seed), len(places)
    drawn = np.array([np.bincount(rng.integers(size, size=size), minlength=size) @ totals for _ in range(_RESAMPLES)])
    bounds = np.quantile(drawn[:, :-1] / drawn[:, -1:], [(1 - CONFIDENCE) / 2, (1 + CONFIDENCE) / 2], axis=0)
    mean = differences.mean(axis=0)
    return np.asarray(mean + (bounds - mean) * _widening(size))


def _widening(clusters: int) -> float:
    """A bootstrap of few clusters is too narrow: by Bessel's correction, and by Student's t against the normal."""
    z, freedom = NormalDist().inv_cdf((1 + CONFIDENCE) / 2), clusters - 1
    t_over_z = 1 + (z**2 + 1) / (4 * freedom) + (5 * z**4 + 16 * z**2 + 3) / (96 * freedom**2)  # to within 2%
    return math.sqrt(clusters / freedom) * t_over_z
