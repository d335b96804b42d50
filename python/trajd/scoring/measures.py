"""What is measured of one forecast against the truth, beside the benchmark's metrics."""

from dataclasses import dataclass

import numpy as np

from trajd.arrays import Floats
from trajd.geometry import length, rotate
from trajd.planning import AgentForecast

COVERED_BY = ("best_mode", "likeliest_mode", "mixture")


@dataclass(frozen=True, eq=False, slots=True)
class Calibration:
    probability: Floats  # [modes], likeliest first
    best: int  # the mode whose endpoint is nearest to the truth
    levels: Floats  # [COVERED_BY][along, across]: the probability of the narrowest central interval with the truth


@dataclass(frozen=True, slots=True)
class Jump:
    distance_m: float
    has_switched: bool  # another of the model's modes has become the likeliest
    interval_ns: int


def calibration_of(probability: Floats, ends: Floats, scales: Floats, heading: float, truth: Floats) -> Calibration:
    """From the modes' endpoints and Laplace scales, each [modes][2], and the true endpoint."""
    best = int(length(truth - ends).argmin())
    errors = rotate(truth - ends, -heading)
    signed = np.sign(errors) * -np.expm1(-np.abs(errors) / np.maximum(scales, 1e-9))  # twice the CDF, less 1
    levels = np.abs([signed[best], signed[0], np.average(signed, axis=0, weights=probability)])
    return Calibration(probability.astype(np.float64), best, levels)


def jump_between(earlier: AgentForecast, later: AgentForecast, horizon_ns: int) -> Jump | None:
    """Between the two likeliest modes, at one and the same time: the horizon of the earlier forecast."""
    interval_ns = later.origin_timestamp_ns - earlier.origin_timestamp_ns
    if not 0 <= interval_ns < horizon_ns:
        return None
    before, after = (each.sample(earlier.origin_timestamp_ns + horizon_ns).position[0] for each in (earlier, later))
    return Jump(float(length(after - before)), bool(earlier.mode_index[0] != later.mode_index[0]), interval_ns)
