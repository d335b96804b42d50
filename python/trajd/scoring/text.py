"""The report of trajkit eval, as text."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from trajd.data.files import printable
from trajd.data.metrics import METRICS
from trajd.scoring.report import GROUPS, MAIN_GROUPS
from trajd.scoring.samples import BASELINES, STANDING_MPS
from trajd.scoring.summary import LEVELS

_TITLES = {
    "scored": "Scored tracks",
    "focal": "Focal tracks",
    "moving": "Moving",
    "standing": f"Standing (< {STANDING_MPS} m/s)",
    "warned": "With a warning",
    "kinematic": "Kinematic forecasts",
}
_CAUSES = {
    "context_only": "context only",
    "bad_state": "with a bad state",
    "short_past": "with too short a past",
    "track_ends": "whose track ends",
    "drive_ends": "whose drive ends",
    "gap": "with a gap ahead",
    "jump": "with a jump ahead",
    "incomplete_future": "with an incomplete future",
    "no_forecast": "with no forecast",
}
_COMPARED = ("minFDE1", "minADE6", "minFDE6", "MR6", "brier-minFDE6")

Report = Mapping[str, Any]


def report_text(report: Report) -> str:
    main_key = f"{report['horizon_s']:g}"
    main = report["horizons"][main_key]
    lines = list(_heading(report))
    for group in GROUPS:
        title = "Samples" if group == "scored" and report["sampling"] else _TITLES[group]
        lines += _scores(title, main[group])
    for name, scores in main["types"].items():
        lines += _scores(f"Type {name}", scores)
    for key, horizon in report["horizons"].items():
        lines += _scores(f"At {key} s", horizon["scored"]) if key != main_key else ()
    # The figures of standing agents would flatter a model, so they are left to the JSON if any agent moves.
    for key, horizon in report["horizons"].items():
        group = "moving" if horizon["moving"]["tracks"] else "standing"
        lines += _calibration(f"at {key} s, {group}", horizon["calibration"][group], with_bins=key == main_key)
    lines += [*_jumps(report), *_worst(report), *_comparison(report)]
    return "\n".join(map(printable, lines))


def _heading(report: Report) -> Iterator[str]:
    model, sampling = report["model"], report["sampling"]
    yield f"Model      {model['name']}, {report['precision']}{'' if report['map'] else ', map withheld'}"
    if model["notice"]:
        yield f"Notice     {model['notice']}"
    yield (
        f"{'Drives' if sampling else 'Scenarios':11}{report['scenarios']} read, "
        f"{report['without_future']} of them with no future to score; {report['skipped']} skipped"
    )
    if sampling:
        often = f"every {sampling['every_s']:g} s" if sampling["every_s"] else "in every frame"
        yield f"Sampled    {often}, of tracks with {sampling['past_s']:g} s of past"
        yield f"Horizon    {report['horizon_s']:g} s, where no other is named"
        for key, horizon in report["horizons"].items():
            if causes := ", ".join(f"{count} {_CAUSES[cause]}" for cause, count in horizon["left_out"].items()):
                yield f"Left out   at {key} s: {causes}"
    elif left_out := report["scored"]["left_out"]:
        yield f"Left out   {left_out} scored tracks with an incomplete future, {report['focal']['left_out']} focal"
    if report["deadline_ms"]:
        yield f"Deadline   {report['deadline_ms']:g} ms, so the figures depend on the machine and its load"
    if report["warnings"]:
        yield "Warnings   " + ", ".join(f"{count} {code}" for code, count in report["warnings"].items())


def _scores(title: str, group: Report) -> Iterator[str]:
    if group["tracks"]:
        yield ""
        yield f"{title}: {group['tracks']}".ljust(28) + " ".join(f"{each:>7}" for each in METRICS)
        for name, scores in (("model", group), *((each, group[each]) for each in BASELINES)):
            cells = (f"{scores[each]:{max(len(each), 7)}.3f}" for each in METRICS)
            yield f"  {name.replace('_', ' '):26}" + " ".join(cells)


def _calibration(about: str, found: Report | None, with_bins: bool) -> Iterator[str]:
    if found is None:
        return
    yield ""
    yield f"Calibration {about}: {found['samples']}"
    yield (
        f"  The likeliest mode is the best one {found['likeliest_is_best']:.1%} of the time. "
        f"It claims {found['ranks'][0]['probability']:.1%}, and chance is {1 / len(found['ranks']):.1%}."
    )
    if with_bins:
        yield f"  {'probability':26}{'modes':>7} {'claimed':>7} {'best':>7}"
        for each in found["bins"]:
            span = f"{each['from']:.1f} to {each['to']:.1f}"
            yield f"    {span:24}{each['modes']:7} {each['probability']:7.1%} {each['best']:7.1%}"
    yield f"  {'truth within (along, across)':28}" + "".join(f"{f'the {level:.0%} interval':>19}" for level in LEVELS)
    for name, shares in found["coverage"].items():
        cells = (f"{each['along']:12.1%}{each['across']:7.1%}" for each in shares)
        yield f"    {name.replace('_', ' '):26}" + "".join(cells)


def _jumps(report: Report) -> Iterator[str]:
    rows = [
        f"  {f'at {key} s, {group}':26}{found['pairs']:7} {found['mean']:7.3f} {found['median']:7.3f} "
        f"{found['p95']:7.3f} {found['over_2m']:7.1%} {found['switches']:8.1%}"
        for key, horizon in report["horizons"].items()
        for group in ("moving", "standing")
        if (found := horizon["jumps"][group])
    ]
    if rows:
        titles = " ".join(f"{each:>7}" for each in ("pairs", "mean", "median", "p95", "> 2 m", "switches"))
        yield from ("", f"{'Jumps of the likeliest mode':28}{titles}", *rows)


def _worst(report: Report) -> Iterator[str]:
    if report["worst"]:
        yield from ("", f"Worst by {report['worst_by']}")
    for case in report["worst"]:
        where = f"{case['type']} {case['agent']} in frame {case['frame_id']} of {case['drive']}"
        picture = f" ({Path(case['picture']).name})" if "picture" in case else ""
        yield f"  {case[report['worst_by']]:8.3f}  {where}{picture}"


def _comparison(report: Report) -> Iterator[str]:
    if not (comparison := report["comparison"]):
        return
    yield from ("", f"Compared with {comparison['model']['name']}, {comparison['precision']}, on the same samples")
    main_key = f"{report['horizon_s']:g}"
    for key, horizon in comparison["horizons"].items():
        for group in MAIN_GROUPS if key == main_key else ("scored",):
            if found := horizon[group]:
                basis = f"{found['samples']} samples in {found['clusters']} {found['resampled_by']}s"
                yield from ("", f"At {key} s, {'all' if group == 'scored' else group}: {basis}")
                yield f"{'model':>23} {'other':>7} {'difference':>11}   {comparison['confidence']:.0%} interval"
                yield from (_difference(metric, found[metric]) for metric in _COMPARED)


def _difference(metric: str, found: Report) -> str:
    figures = f"  {metric:14}{found['model']:7.3f} {found['other']:7.3f} {found['difference']:+11.3f}   "
    if found["interval"] is None:
        return f"{figures}too few tracks"
    low, high = found["interval"]
    verdict = "the model is better" if high < 0 else "the other is better" if low > 0 else "no clear difference"
    return f"{figures}{low:+.3f} to {high:+.3f}  {verdict}"
