"""Chooses the samples for validation. None of them shares a state with a training sample."""

from dataclasses import dataclass

import numpy as np

from trajd.arrays import Bools, Ints
from trajd.data.files import InputError
from trajd.training.dataset import Dataset

_SHARE = 0.15  # of the agents' futures
_MANY_DRIVES = 5


@dataclass(frozen=True, eq=False)
class Holdout:
    training: Ints
    validation: Ints
    method: str  # completes "held out"


def hold_out(dataset: Dataset) -> Holdout:
    """Whole drives if there are enough small ones, or else the end of each drive that is long enough."""
    drive, agents = dataset.index["drive"], dataset.sizes["agents"]
    named = np.array([each.is_held_out for each in dataset.drives])
    if named.all():
        raise InputError("every drive is among those of --validation, so none is left to train on")
    if named.any():
        return _by_drives(named, drive)
    shares = np.bincount(drive, agents) / agents.sum()
    chosen, total = np.zeros(len(shares), dtype=bool), 0.0
    for each in np.random.default_rng(0).permutation(len(shares)):  # The same for every seed, to compare runs.
        if total < _SHARE and total + shares[each] <= 1.5 * _SHARE:
            chosen[each], total = True, total + shares[each]
    if len(shares) >= _MANY_DRIVES and total >= _SHARE / 2 and shares.max() < 0.5:
        return _by_drives(chosen, drive)
    by_time = _by_time(dataset)
    if agents[by_time.validation].sum() >= _SHARE / 3 * agents.sum() or (len(shares) == 1 and len(by_time.validation)):
        return by_time
    if len(shares) > 1:
        return _by_drives(chosen if chosen.any() else np.arange(len(shares)) == shares.argmin(), drive)
    raise InputError(
        f"{dataset.drives[0].name} is too short to hold a part out for validation: give a second drive, or one with "
        f"more than {2 * dataset.drives[0].reach_ns / 1e9:.0f} s of traffic"
    )


def _by_drives(chosen: Bools, drive: Ints) -> Holdout:
    method = f"{chosen.sum()} of {len(chosen)} drives"
    return Holdout(np.flatnonzero(~chosen[drive]), np.flatnonzero(chosen[drive]), method)


def _by_time(dataset: Dataset) -> Holdout:
    """Goes by timestamps and not by order, so that the repeats of a log that loops stay on one side."""
    index = dataset.index
    trains, validates, cut = np.ones(len(index), dtype=bool), np.zeros(len(index), dtype=bool), 0
    starts = index["drive"].searchsorted(np.arange(len(dataset.drives) + 1))
    for drive, first, end in zip(dataset.drives, starts, starts[1:], strict=False):
        stamps, agents = index["stamp_ns"][first:end], dataset.sizes["agents"][first:end]
        order = stamps.argsort(kind="stable")
        boundary = stamps[order[agents[order].cumsum().searchsorted((1 - _SHARE) * agents.sum())]]
        before = stamps < boundary - drive.reach_ns
        if agents[before].sum() >= agents.sum() / 4:
            trains[first:end], validates[first:end], cut = before, stamps >= boundary, cut + 1
    method = "the end of the drive" if len(dataset.drives) == 1 else f"the end of {cut} of {len(dataset.drives)} drives"
    return Holdout(np.flatnonzero(trains), np.flatnonzero(validates), method)
