"""Scores many drives, each in a session of its own with every daemon, and several at a time."""

import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from threading import Event
from typing import Any

from tqdm import tqdm

from trajd import Client, Disconnected, Rejected, TrajdError
from trajd import trajd_pb2 as pb
from trajd.data.drives import DriveOptions, read_drive
from trajd.data.files import InputError, note
from trajd.data.recording import session_options
from trajd.data.sources import Source
from trajd.scoring.benchmark import score_scenario
from trajd.scoring.replay import Replay
from trajd.scoring.samples import Outcome, Plan

_FREED_WITHIN_S = 10.0  # A daemon takes a moment to see that a session has closed.


@dataclass(frozen=True)
class Job:
    plan: Plan
    options: DriveOptions
    scenarios_as_drives: bool
    for_submission: bool


class Daemons:
    """The daemon that is scored, and any that it is compared with. Each connector opens a session with one."""

    def __init__(self, connectors: Sequence[Callable[..., Client]], most_sessions: int) -> None:
        self._connectors, self._stop = connectors, Event()
        self._sessions = 0
        with ExitStack() as stack:
            while self._sessions < most_sessions:
                try:
                    self.info: list[pb.Welcome] = [stack.enter_context(connect()).info for connect in connectors]
                except Disconnected as error:
                    if not self._sessions or error.daemon_code != "too_many_sessions":
                        raise
                    break
                self._sessions += 1

    def score(self, sources: Sequence[Source], job: Job) -> Outcome:
        """A drive that cannot be used is named, skipped and counted."""

        def run(source: Source) -> Outcome:
            try:
                return self._score_drive(source, job)
            except (InputError, OSError, Rejected) as error:
                return Outcome(job.plan, skipped={source.name: str(error)})

        total = Outcome(job.plan)
        with ExitStack() as stack:
            pool = ThreadPoolExecutor(self._sessions)
            stack.callback(pool.shutdown, cancel_futures=True)
            stack.callback(self._stop.set)
            for outcome in tqdm(pool.map(run, sources), total=len(sources), unit="drive", disable=None, leave=False):
                for name, cause in outcome.skipped.items():
                    note(f"skipped {Path(name).name}: {cause}")
                total.add(outcome)
        return total

    def _score_drive(self, source: Source, job: Job) -> Outcome:
        drive = read_drive(source, job.options)
        hello = next(iter(drive.requests())).hello
        is_benchmark = source.kind == "scenario" and not job.scenarios_as_drives
        options = session_options(hello) | {"deadline_ns": job.plan.deadline_ns}
        if is_benchmark:
            options["grid_origin_ns"] = 0
        if hello.deadline_ns and job.plan.deadline_ns is None:
            note(f"{source.name}: its deadline is not used, so that every forecast is the model's; --deadline sets one")
        with ExitStack() as stack:
            clients = [stack.enter_context(_open(connect, options)) for connect in self._connectors]
            if is_benchmark:
                outcome = score_scenario(drive, clients, job.plan, job.for_submission)
            else:
                outcome = Replay(drive, hello, clients, job.plan).score(self._stop)
            for client, info in zip(clients, self.info, strict=True):
                if client.status().model.hash != info.model.hash:
                    raise TrajdError("the daemon's model was replaced while it was being scored; run the command again")
        return outcome


def _open(connect: Callable[..., Client], options: dict[str, Any]) -> Client:
    until_s = time.monotonic() + _FREED_WITHIN_S
    while True:
        try:
            return connect(**options)
        except Disconnected as error:
            if error.daemon_code != "too_many_sessions" or time.monotonic() > until_s:
                raise
            time.sleep(0.02)
