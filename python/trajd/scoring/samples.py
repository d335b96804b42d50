"""Samples, which are forecasts held against the truth at one horizon, and what a drive's scoring comes to."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np

from trajd import trajd_pb2 as pb
from trajd.arrays import Floats
from trajd.data.files import InputError
from trajd.data.metrics import METRICS, constant_velocity, fan, score
from trajd.data.sources import Source
from trajd.geometry import length
from trajd.planning import AgentForecast
from trajd.scoring.lanes import LaneFollower
from trajd.scoring.measures import Calibration, Jump, calibration_of, jump_between
from trajd.scoring.truth import Track

STANDING_MPS = 0.5
POINT_NS = 100_000_000  # Errors are taken this far apart, whatever the model's step.
BASELINES = ("constant_velocity", "fan", "lane_following")
_USUAL_HORIZONS_NS = (3 * 10**9, 6 * 10**9)

TrackKey = tuple[Source, int, str, int]  # the drive, the run, the id and the track's first stamp


@dataclass(frozen=True)
class Plan:
    horizons_ns: Sequence[int]  # rising
    with_map: bool = True
    every_ns: int = 2 * 10**9
    past_ns: int = 10**9
    deadline_ns: int | None = None
    worst_count: int = 10
    worst_metric: str = "minFDE6"

    @property
    def main_horizon_ns(self) -> int:
        """That of the report's first tables, and of the worst cases."""
        return min(self.horizons_ns[-1], _USUAL_HORIZONS_NS[-1])


def horizons_for(models: Iterable[pb.ModelInfo]) -> list[int]:
    """3 s and 6 s where all the models reach them, and the longest time that they all reach."""
    reach_ns = min(model.step_ns * model.horizon_steps for model in models) // POINT_NS * POINT_NS
    if not reach_ns:
        raise InputError(f"the model forecasts less than {POINT_NS / 1e9:g} s ahead, which is too little to score")
    return [each for each in _USUAL_HORIZONS_NS if each < reach_ns] + [reach_ns]


@dataclass(frozen=True, eq=False, slots=True)
class Subject:
    """An agent in a frame that is sampled."""

    key: TrackKey
    type: str
    frame_number: int  # among the drive's frames, from 0
    frame_id: int
    velocity: Floats  # as it was known at that frame


@dataclass(eq=False, slots=True)
class Sample:
    subject: Subject
    horizon_ns: int
    groups: tuple[str, ...]
    models: Floats  # [models][METRICS]
    baselines: Floats  # [BASELINES][METRICS]
    is_on_lane: bool
    calibration: Calibration  # of the first model, as is the next
    jump: Jump | None = None


@dataclass(frozen=True, eq=False)
class Case:
    """A sample that may be among the worst, with what it takes to draw it."""

    error: float
    sample: Sample
    forecast: AgentForecast


@dataclass(frozen=True, eq=False)
class Entry:
    """A focal track's forecast, for the leaderboard."""

    scenario_id: str
    track_id: str
    probability: Floats  # [modes]
    position: Floats  # [modes][points][2]


@dataclass
class Outcome:
    plan: Plan
    samples: list[Sample] = field(default_factory=list)
    entries: list[Entry] = field(default_factory=list)
    warnings: Counter[str] = field(default_factory=Counter)
    skipped: dict[str, str] = field(default_factory=dict)  # the cause, by drive
    left_out: Counter[tuple[int, str]] = field(default_factory=Counter)  # by horizon and cause
    focal_left_out: int = 0
    drives: int = 0
    replayed: int = 0  # the drives that were not sampled as the benchmark does
    without_future: int = 0
    _cases: dict[TrackKey, Case] = field(default_factory=dict)

    def add(self, other: "Outcome") -> None:
        self.samples += other.samples
        self.entries += other.entries
        self.warnings += other.warnings
        self.skipped |= other.skipped
        self.left_out += other.left_out
        self.focal_left_out += other.focal_left_out
        self.drives += other.drives
        self.replayed += other.replayed
        self.without_future += other.without_future
        for case in other.worst():
            self._consider(case)

    def leave_out(self, cause: str) -> None:
        self.left_out.update((horizon_ns, cause) for horizon_ns in self.plan.horizons_ns)

    def worst(self) -> list[Case]:
        """Worst first, and one for a track at most."""
        return sorted(self._cases.values(), key=lambda each: -each.error)[: self.plan.worst_count]

    def score(
        self,
        subject: Subject,
        track: Track,
        forecasts: Sequence[AgentForecast],
        lanes: Callable[[], LaneFollower],
        groups: tuple[str, ...] = (),
    ) -> list[Sample]:
        """Adds a sample for each horizon that the track reaches. There is a forecast from each model."""
        latest_ns = max(each.origin_timestamp_ns for each in forecasts)
        horizons_ns = [each for each in self.plan.horizons_ns if track.reaches(latest_ns + each)]
        self.left_out.update((each, track.end) for each in self.plan.horizons_ns if each not in horizons_ns)
        samples = _samples(subject, track, forecasts, lanes(), horizons_ns, groups) if horizons_ns else []
        self.samples += samples
        for sample in samples:
            if sample.horizon_ns == self.plan.main_horizon_ns:
                self._consider(Case(sample.models[0, METRICS.index(self.plan.worst_metric)], sample, forecasts[0]))
        return samples

    def _consider(self, case: Case) -> None:
        key = case.sample.subject.key
        if key not in self._cases or self._cases[key].error < case.error:
            self._cases[key] = case
        if len(self._cases) > 2 * self.plan.worst_count:
            self._cases = {each.sample.subject.key: each for each in self.worst()}


def measure_jumps(samples: Iterable[Sample], earlier: AgentForecast, later: AgentForecast) -> None:
    for sample in samples:
        sample.jump = jump_between(earlier, later, sample.horizon_ns)


def _samples(
    subject: Subject,
    track: Track,
    forecasts: Sequence[AgentForecast],
    lanes: LaneFollower,
    horizons_ns: Sequence[int],
    groups: tuple[str, ...],
) -> list[Sample]:
    """Each model is held against the truth from its own origin, and the baselines start from the first model's."""
    first, velocity = forecasts[0], subject.velocity
    times_ns = np.arange(POINT_NS, horizons_ns[-1] + 1, POINT_NS)
    paths = [each.sample(each.origin_timestamp_ns + times_ns) for each in forecasts]
    truths = [track.positions_after(each.origin_timestamp_ns, times_ns) for each in forecasts]
    spread = fan(velocity, first.origin_heading, times_ns / 1e9)
    along_lanes = lanes.forecast(subject.type, first.origin, velocity, first.origin_heading, times_ns / 1e9)
    baselines = (constant_velocity(velocity, times_ns / 1e9), spread, spread if along_lanes is None else along_lanes)
    groups += ("scored", "standing" if length(velocity) < STANDING_MPS else "moving")
    groups += ("kinematic",) * (first.source == "kinematic")

    def metrics(modes: Floats, probability: Floats, truth: Floats, points: int) -> list[float]:
        return list(score(modes[:, :points], probability, truth[:points]).values())

    samples = []
    for horizon_ns in horizons_ns:
        points, end = horizon_ns // POINT_NS, horizon_ns // POINT_NS - 1
        models = zip(paths, forecasts, truths, strict=True)
        scores = np.array([metrics(path.position, each.probability, truth, points) for path, each, truth in models])
        others = np.array([metrics(first.origin + each, np.ones(len(each)), truths[0], points) for each in baselines])
        ends, scales = paths[0].position[:, end], paths[0].scale[:, end]
        calibration = calibration_of(first.probability, ends, scales, first.origin_heading, truths[0][end])
        samples.append(Sample(subject, horizon_ns, groups, scores, others, along_lanes is not None, calibration))
    return samples
