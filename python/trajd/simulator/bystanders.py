"""What SUMO does not have: parked cars, street furniture, people who stroll, and cars that manoeuvre off the road."""

import numpy as np
from numpy.random import Generator

from trajd.arrays import Floats
from trajd.data.tracks import type_row
from trajd.geometry import direction, unit
from trajd.simulator.motion import FUTURE_STEPS, PAST_STEPS, STEP_S, Motion, drift

_THINGS = ("static", "background", "construction", "riderless_bicycle", "unknown")
_ROAMERS = ("pedestrian", "vehicle", "cyclist", "unknown")


def park(kerbs: Floats, rows: int, rng: Generator) -> Motion:
    """Rows of cars at the kerb and in car parks, and things that never move. `kerbs` have the road on their left."""
    start, heading = np.split(kerbs[rng.integers(len(kerbs), size=rows)], [2], axis=1)
    heading = heading[:, 0]
    in_lot, is_thing = rng.random((2, rows)) < [[0.25], [0.17]]
    beyond_m = np.where(in_lot, rng.uniform(4, 30, rows), rng.normal(0.9, 0.6, rows))
    beyond_m -= is_thing * rng.uniform(0, 4, rows)  # Some stand on the road.
    facing = np.where(in_lot, rng.integers(4, size=rows) * np.pi / 2, np.pi * (rng.random(rows) < 0.1))
    row = np.repeat(np.arange(rows), np.minimum(rng.geometric(0.5, rows), 6))
    count = len(row)
    ahead_m = (np.arange(count) - row.searchsorted(row)) * rng.uniform(5.5, 9, rows)[row] + rng.normal(0, 0.4, count)
    position = start[row] + ahead_m[:, None] * unit(heading[row]) + rng.normal(0, 0.15, (count, 2))
    position += beyond_m[row, None] * unit(heading[row] - np.pi / 2)
    heading = (heading + facing)[row] + rng.normal(0, np.where(is_thing[row], 2.0, 0.04))
    things = rng.choice([type_row(each) for each in _THINGS], count)
    vehicles = np.where(rng.random(count) < 0.03, type_row("bus"), type_row("vehicle"))
    poses = np.column_stack([position, heading])[:, None].repeat(PAST_STEPS + FUTURE_STEPS, axis=1)
    return Motion.off_lanes(np.where(is_thing[row], things, vehicles), poses, parked=True)


def roam(count: int, rng: Generator) -> Motion:
    """Agents that start, stop and turn at random. Each is at the origin, heading along x, a moment before its past."""
    kind = rng.choice(len(_ROAMERS), count, p=[0.8, 0.13, 0.05, 0.02])
    car = kind == 1
    spread = np.where(car, 0.6, np.where(rng.random(count) < 0.2, 0.6, 0.17))
    pace = np.array([1.27, 2.6, 3.8, 1.3])[kind] * rng.lognormal(0, spread).clip(0.1, 3.5)
    pace = np.where(car & (rng.random(count) < 0.25), -0.5 * pace, pace)  # reversing
    crowd = _Crowd(pace, car, rng)
    crowd.record(8, 0.4)
    poses = crowd.record(PAST_STEPS + FUTURE_STEPS, STEP_S)
    return Motion.off_lanes(np.array([type_row(each) for each in _ROAMERS])[kind], poses, parked=False)


def place(roamers: Motion, kerbs: Floats, crossings: Floats, rng: Generator) -> Motion:
    """Puts them on pavements, on crosswalks and off the road, some with company. `crossings` are [n][2 ends][2]."""
    count, car = len(roamers.types), roamers.types == type_row("vehicle")
    kerb = kerbs[rng.integers(len(kerbs), size=count)]
    away_m = np.where(car | (rng.random(count) < 0.25), rng.uniform(1, 25, count), rng.uniform(1, 6, count))
    start = kerb[:, :2] + away_m[:, None] * unit(kerb[:, 2] - np.pi / 2)
    heading = kerb[:, 2] + np.pi * rng.integers(2, size=count) + rng.normal(0, 0.04, count)
    heading += (rng.random(count) < np.where(car, 0.6, 0.3)) * rng.uniform(-np.pi, np.pi, count)
    for agent in np.nonzero(~car & (rng.random(count) < 0.25))[0] if len(crossings) else ():
        near, far = crossings[rng.integers(len(crossings))][:: rng.choice([-1, 1])]
        start[agent] = near + (far - near) * rng.uniform(-0.9, 0.2) + rng.normal(0, 0.6, 2)
        heading[agent] = direction(far - near) + rng.normal(0, 0.06)
    placed = roamers.moved(start, heading)
    friends = placed[(placed.types == type_row("pedestrian")) & (rng.random(count) < 0.2)]
    beside = unit(friends.poses[:, 0, 2] + rng.normal(np.pi / 2, 0.4, len(friends.types)))
    friends.poses[..., :2] += (beside * rng.uniform(0.6, 1.1, (len(beside), 1)))[:, None]
    return Motion.join([placed, friends])


class _Crowd:
    def __init__(self, pace: Floats, car: Floats, rng: Generator) -> None:
        self.pace, self.car, self.rng = pace, car, rng
        self.going = rng.random(pace.shape) < 0.85
        self.speed = pace * self.going
        self.restless = rng.lognormal(0, 0.6, pace.shape)
        self.position: Floats = np.zeros((len(pace), 2))
        self.swerve: Floats = np.zeros(len(pace))
        self.hurry: Floats = np.zeros(len(pace))
        self.heading, self.to_turn = np.zeros((2, len(pace)))

    def record(self, steps: int, step_s: float) -> Floats:
        """[agents][steps][x, y, heading]"""
        rng, shape, car = self.rng, self.speed.shape, self.car
        states = []
        for _ in range(steps):
            lasts_s = np.where(self.going, np.where(car, 14, 70) / self.restless, np.where(car, 60, 22))
            self.going = self.going ^ (rng.random(shape) < step_s / lasts_s)
            self.hurry = drift(self.hurry, np.where(car, 0.35, 0.1 * self.restless), step_s / 4, rng)
            wanted = self.pace * self.going * np.exp(self.hurry)
            self.speed = self.speed + (wanted - self.speed) * step_s / np.where(car, 1.6, 0.7)
            self.swerve = drift(self.swerve, 0.04 * self.restless, step_s / 1.5, rng)
            turns = rng.random(shape) < step_s * self.restless / np.where(car, 12, 25)
            self.to_turn = self.to_turn + turns * rng.normal(0, 0.7, shape)
            most = np.abs(self.speed) * np.where(car, 0.15, 0.5)
            turning = np.clip(self.to_turn, -most, most) * step_s
            self.to_turn = self.to_turn - turning
            self.heading = self.heading + turning + np.clip(self.swerve, -most, most) * step_s
            self.position = self.position + unit(self.heading) * (self.speed * step_s)[..., None]
            states.append(np.column_stack([self.position, self.heading]))
        return np.stack(states, axis=1)
