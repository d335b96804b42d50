"""How far a daemon's forecasts lie from PyTorch's in float64, and whether rounding explains that."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from trajd.arrays import Bools, Floats
from trajd.geometry import length, wrap

Outputs = Mapping[str, Floats]  # by quantity: [agents][modes]..., with the modes in the model's order


@dataclass(frozen=True)
class Distance:
    worst: float
    mean: float

    @staticmethod
    def of(distances: Floats) -> "Distance":
        return Distance(float(distances.max()), float(distances.mean()))

    def is_within(self, allowed: "Distance") -> bool:
        return self.worst <= allowed.worst and self.mean <= allowed.mean  # false for NaN


_MEASURED_AS = {"offset": "position", "concentration": "inverse_concentration"}
# What `exact` is always allowed, and what `fast` is. The second also caps what `exact` is allowed.
_EXACT, _FAST = Distance(2e-4, 2e-5), Distance(0.05, 0.005)
_EXACT_PROBABILITY, _FAST_PROBABILITY = Distance(2e-5, 2e-6), Distance(0.02, 0.002)
# Two float32 runs that add in different orders agree in their mean error, but a few touchy modes decide the worst.
_TIMES_FLOAT32 = Distance(20, 5)
# How near to +-pi a proposed heading must be for rounding to carry it across, by precision.
_WRAP_MARGIN = {"exact": 1e-4, "fast": 0.02}


@dataclass(frozen=True)
class Agreement:
    """Of one quantity. The distances are from PyTorch's float64."""

    daemon: Distance
    float32: Distance
    allowed: Distance
    worst_agent: int

    @property
    def holds(self) -> bool:
        return self.daemon.is_within(self.allowed)


def _distances(quantity: str, found: Outputs, truth: Outputs) -> Floats:
    """[agents][values]"""
    ours, theirs = found[quantity].astype(np.float64), truth[quantity]
    if quantity in ("offset", "scale"):
        apart = length(ours - theirs)
    elif quantity == "concentration":  # The network gives its inverse.
        apart = np.abs(1 / ours - 1 / theirs)
    else:
        apart = np.abs(wrap(ours - theirs) if quantity == "heading" else ours - theirs)
    return apart.reshape(len(apart), -1)


def _allowed(quantity: str, float32: Distance, precision: str) -> Distance:
    exact, fast = (_EXACT_PROBABILITY, _FAST_PROBABILITY) if quantity == "probability" else (_EXACT, _FAST)
    if precision == "fast":
        return fast
    return Distance(
        min(max(exact.worst, _TIMES_FLOAT32.worst * float32.worst), fast.worst),
        min(max(exact.mean, _TIMES_FLOAT32.mean * float32.mean), fast.mean),
    )


def compare(daemon: Outputs, float32: Outputs, float64: Outputs, precision: str, kept: Bools) -> dict[str, Agreement]:
    """By quantity, over the agents that are `kept`."""
    agreements = {}
    for quantity in float64:
        distances = _distances(quantity, daemon, float64)[kept]
        yardstick = Distance.of(_distances(quantity, float32, float64)[kept])
        worst_agent = int(np.flatnonzero(kept)[distances.max(axis=1).argmax()])
        agreements[_MEASURED_AS.get(quantity, quantity)] = Agreement(
            Distance.of(distances), yardstick, _allowed(quantity, yardstick, precision), worst_agent
        )
    return agreements


def across_the_wrap(daemon: Outputs, float64: Outputs, wrap_distances: Floats, precision: str) -> Bools:
    """The agents that are far off because rounding carried a proposed heading across +-pi, where the network jumps.

    `wrap_distances` is how near each agent's come to that. It is rare, so it excuses a quarter of the agents at most.
    """
    is_off = _distances("offset", daemon, float64).max(axis=1) > (_FAST if precision == "fast" else _EXACT).worst
    excused: Bools = is_off & (wrap_distances < _WRAP_MARGIN.get(precision, _WRAP_MARGIN["exact"]))
    return excused if excused.mean() <= 0.25 else np.zeros_like(excused)
