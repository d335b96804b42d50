"""The report of trajkit eval, as its JSON has it. Keys are only ever added."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from trajd import trajd_pb2 as pb
from trajd.data.metrics import METRICS
from trajd.scoring.comparison import CONFIDENCE, compare
from trajd.scoring.samples import Case, Outcome, Sample
from trajd.scoring.summary import summarise_calibration, summarise_jumps, summarise_scores

REPORT_VERSION = 1
MAIN_GROUPS = ("scored", "focal", "moving", "standing")
GROUPS = (*MAIN_GROUPS, "warned", "kinematic")
MOTION_GROUPS = ("scored", "moving", "standing")
_WITHOUT_FUTURE = ("incomplete_future", "track_ends", "drive_ends", "gap", "jump")


def horizon_key(horizon_ns: int) -> str:
    return f"{horizon_ns / 1e9:g}"


def make_report(daemons: Sequence[pb.Welcome], outcome: Outcome, seed: int) -> dict[str, Any]:
    """A second daemon is the one that the first is compared with."""
    plan = outcome.plan
    samples = {ns: [each for each in outcome.samples if each.horizon_ns == ns] for ns in plan.horizons_ns}
    horizons = {horizon_key(ns): _horizon(outcome, ns, samples[ns]) for ns in plan.horizons_ns}
    main = horizons[horizon_key(plan.main_horizon_ns)]
    sampling = {"every_s": plan.every_ns / 1e9, "past_s": plan.past_ns / 1e9, "drives": outcome.replayed}
    report: dict[str, Any] = {
        "format_version": REPORT_VERSION,
        **_about(daemons[0]),
        "map": plan.with_map,
        "scenarios": outcome.drives,
        "without_future": outcome.without_future,
        "skipped": len(outcome.skipped),
        "skipped_scenarios": [{"folder": folder, "cause": cause} for folder, cause in outcome.skipped.items()],
        "warnings": dict(sorted(outcome.warnings.items())),
        **{group: dict(main[group]) for group in MAIN_GROUPS},
        "horizon_s": plan.main_horizon_ns / 1e9,
        "sampling": sampling if outcome.replayed else None,
        "deadline_ms": None if plan.deadline_ns is None else plan.deadline_ns / 1e6,
        "horizons": horizons,
        "worst_by": plan.worst_metric,
        "worst": [_case(each) for each in outcome.worst()],
        "comparison": None,
    }
    report["scored"]["left_out"] = sum(main["left_out"].get(cause, 0) for cause in _WITHOUT_FUTURE)
    report["focal"]["left_out"] = outcome.focal_left_out
    if len(daemons) > 1:
        compared = {horizon_key(ns): _comparison(samples[ns], seed) for ns in plan.horizons_ns}
        report["comparison"] = {**_about(daemons[1]), "confidence": CONFIDENCE, "seed": seed, "horizons": compared}
    return report


def _about(info: pb.Welcome) -> dict[str, Any]:
    model = {"name": info.model.name, "hash": info.model.hash, "notice": info.model.notice}
    return {"model": model, "precision": info.backend.precision}


def _by_group(samples: Sequence[Sample]) -> dict[str, list[Sample]]:
    return {group: [each for each in samples if group in each.groups] for group in GROUPS}


def _by_type(samples: Sequence[Sample]) -> dict[str, list[Sample]]:
    types = defaultdict(list)
    for each in samples:
        types[each.subject.type].append(each)
    return dict(sorted(types.items(), key=lambda each: (-len(each[1]), each[0])))


def _horizon(outcome: Outcome, horizon_ns: int, samples: Sequence[Sample]) -> dict[str, Any]:
    groups = _by_group(samples)
    return {
        **{group: summarise_scores(members) for group, members in groups.items()},
        "types": {name: summarise_scores(members) for name, members in _by_type(samples).items()},
        "calibration": {name: summarise_calibration([s.calibration for s in groups[name]]) for name in MOTION_GROUPS},
        "jumps": {name: summarise_jumps([s.jump for s in groups[name] if s.jump]) for name in MOTION_GROUPS},
        "left_out": {cause: count for (ns, cause), count in sorted(outcome.left_out.items()) if ns == horizon_ns},
    }


def _comparison(samples: Sequence[Sample], seed: int) -> dict[str, Any]:
    groups = _by_group(samples)
    return {
        **{group: compare(groups[group], seed) if groups[group] else None for group in MAIN_GROUPS},
        "types": {name: compare(members, seed) for name, members in _by_type(samples).items()},
    }


def _case(case: Case) -> dict[str, Any]:
    subject = case.sample.subject
    return {
        "drive": subject.key[0].name,
        "frame_id": subject.frame_id,
        "timestamp_ns": case.forecast.origin_timestamp_ns,
        "agent": case.forecast.id,
        "type": subject.type,
        **dict(zip(METRICS, case.sample.models[0].tolist(), strict=True)),
    }
