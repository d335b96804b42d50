"""trajkit eval: its options, and the way from drives and daemons to a report."""

import json
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from trajd import Client
from trajd.address import DEFAULT_ADDRESS
from trajd.data.drives import DriveOptions
from trajd.data.files import InputError, note, replacing
from trajd.data.metrics import METRICS
from trajd.data.sources import Source, find_sources
from trajd.kit.arguments import bounded
from trajd.kit.daemon import add_daemon_options, connector, system_address
from trajd.kit.importing import add_drive_options, drive_options
from trajd.scoring.benchmark import check_model
from trajd.scoring.daemons import Daemons, Job
from trajd.scoring.report import make_report
from trajd.scoring.samples import Outcome, Plan, horizons_for
from trajd.scoring.submission import write_submission
from trajd.scoring.text import report_text


def add_eval_options(command: ArgumentParser) -> None:
    add = command.add_argument
    add("drives", type=Path, nargs="+", metavar="DRIVE", help="a recording, whatever import reads, or a folder of them")
    add(
        "--connect",
        metavar="ADDRESS",
        help=f"unix:PATH or tcp:HOST:PORT (default: {DEFAULT_ADDRESS} if it exists, or else a private daemon)",
    )
    add("--json", action="store_true", help="print JSON")
    add("--submission", type=Path, metavar="FILE.parquet", help="write the focal tracks' forecasts for the leaderboard")
    add("--no-map", action="store_true", help="withhold the maps")
    add(
        "--sessions",
        type=bounded(int, 1, 256),
        default=2,
        metavar="N",
        help="drives in flight, as far as the daemon has room (default: 2)",
    )
    add_daemon_options(command)
    _add_scoring_options(command)
    add_drive_options(command)


def _add_scoring_options(command: ArgumentParser) -> None:
    add = command.add_argument_group(
        "for sampling (with any of these, Argoverse 2 scenarios are replayed too)"
    ).add_argument
    add("--every", type=bounded(float, 0), metavar="SECONDS", help="between samples, or 0 for every frame (default: 2)")
    add("--past", type=bounded(float, 0), metavar="SECONDS", help="that a track needs for a sample (default: 1)")
    add("--deadline", type=bounded(float, 1, 3.6e6), metavar="MS", help="score what is served under this deadline")
    add = command.add_argument_group("for comparing").add_argument
    add("--compare", metavar="MODEL|ADDRESS", help="with this model file, this daemon, or the word starter")
    add("--seed", type=bounded(int, 0), default=0, metavar="N", help="of the confidence intervals (default: 0)")
    add = command.add_argument_group("for the worst cases").add_argument
    add("--worst", type=bounded(int, 0, 1000), default=5, metavar="N", help="how many to list (default: 5)")
    add(
        "--worst-by",
        choices=[each for each in METRICS if not each.startswith("MR")],
        default="minFDE6",
        metavar="METRIC",
        help="such as minFDE1 (default: minFDE6)",
    )
    add("--pictures", type=Path, metavar="FOLDER", help="draw them into this folder")


def evaluate(arguments: Namespace) -> None:
    options = drive_options(arguments)
    sources = find_sources(arguments.drives, options.map)
    options.check(sources)
    as_drives = any(each is not None for each in (arguments.every, arguments.past, arguments.deadline))
    benchmarks = 0 if as_drives else sum(source.kind == "scenario" for source in sources)
    if arguments.submission and benchmarks < len(sources):
        raise InputError("--submission is for Argoverse 2 scenarios alone, without --every, --past or --deadline")
    with ExitStack() as stack:  # A file that cannot be written is found out before the work, not after it.
        submission = stack.enter_context(replacing(arguments.submission)) if arguments.submission else None
        if arguments.pictures:
            arguments.pictures.mkdir(parents=True, exist_ok=True)
        daemons = Daemons(_connectors(arguments, stack), min(arguments.sessions, len(sources)))
        for info in daemons.info if benchmarks else ():
            check_model(info.model)
        horizons_ns = horizons_for(info.model for info in daemons.info)
        # The benchmark's scenarios end 6 s after their sample.
        plan = _plan(arguments, horizons_ns[:2] if benchmarks == len(sources) else horizons_ns)
        outcome = daemons.score(sources, Job(plan, options, as_drives, submission is not None))
        _check_outcome(outcome, arguments.drives, sources)
        if submission:
            write_submission(submission, outcome.entries)
    report = make_report(daemons.info, outcome, arguments.seed)
    if arguments.pictures:
        _draw_worst(arguments.pictures, report, outcome, options, daemons)
    print(json.dumps(report, indent=2, allow_nan=False) if arguments.json else report_text(report))


def _connectors(arguments: Namespace, stack: ExitStack) -> list[Callable[..., Client]]:
    address = system_address(arguments) if arguments.connect is None else arguments.connect
    connectors = [stack.enter_context(connector(arguments, address))]
    if (other := arguments.compare) is not None:
        is_address = other.startswith(("unix:", "tcp:"))
        model = None if is_address or other == "starter" else Path(other)
        changes = {"model": model, "set": [] if is_address else arguments.set}
        theirs = Namespace(**vars(arguments) | changes)
        connectors.append(stack.enter_context(connector(theirs, other if is_address else None, is_quiet=True)))
    return connectors


def _plan(arguments: Namespace, horizons_ns: Sequence[int]) -> Plan:
    return Plan(
        horizons_ns,
        with_map=not arguments.no_map,
        every_ns=Plan.every_ns if arguments.every is None else round(arguments.every * 1e9),
        past_ns=Plan.past_ns if arguments.past is None else round(arguments.past * 1e9),
        deadline_ns=None if arguments.deadline is None else round(arguments.deadline * 1e6),
        worst_count=arguments.worst,
        worst_metric=arguments.worst_by,
    )


def _check_outcome(outcome: Outcome, paths: Sequence[Path], sources: Sequence[Source]) -> None:
    if not outcome.drives:
        what = "scenario" if all(source.kind == "scenario" for source in sources) else "drive"
        where = f"{paths[0]} holds" if len(paths) == 1 else f"the {len(paths)} paths hold"
        raise InputError(f"{where} no {what} that can be used")
    if outcome.replayed and not outcome.samples:
        plan = outcome.plan
        note(
            f"nothing was scored: a sample needs a forecast for a track with {plan.past_ns / 1e9:g} s of past and "
            f"{plan.horizons_ns[0] / 1e9:g} s of future; --every 0 tries every frame, and --past asks for less"
        )


def _draw_worst(
    folder: Path, report: dict[str, Any], outcome: Outcome, options: DriveOptions, daemons: Daemons
) -> None:
    from trajd.plot.worst import draw_cases

    pictures = draw_cases(folder, outcome.worst(), options, daemons.info[0].model)
    for case, picture in zip(report["worst"], pictures, strict=True):
        case["picture"] = str(picture)
