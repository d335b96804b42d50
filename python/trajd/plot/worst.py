"""Draws the worst cases of trajkit eval."""

import io
from collections.abc import Sequence
from contextlib import redirect_stderr
from dataclasses import replace
from pathlib import Path

from trajd import trajd_pb2 as pb
from trajd.data.drives import DriveOptions, read_drive
from trajd.plot.output import write_picture
from trajd.plot.replay import Modes, snapshots_of
from trajd.scoring.samples import Case


def draw_cases(folder: Path, cases: Sequence[Case], options: DriveOptions, model: pb.ModelInfo) -> list[Path]:
    """Returns each case's picture. The drives are read again, one at a time."""
    pictures = [folder / f"worst-{rank + 1:0{len(str(len(cases)))}}.png" for rank in range(len(cases))]
    for source in dict.fromkeys(case.sample.subject.key[0] for case in cases):
        with redirect_stderr(io.StringIO()):  # The reader's messages were shown the first time.
            snapshots = snapshots_of(list(read_drive(source, options).requests()))
        for case, picture in zip(cases, pictures, strict=True):
            if case.sample.subject.key[0] != source:
                continue
            agent, snapshot = case.forecast, snapshots[case.sample.subject.frame_number]
            points = -(-case.sample.horizon_ns // agent.step_ns)
            position, scale = agent.position[:, :points], agent.scale[:, :points]
            modes = Modes(agent.probability, position, scale, agent.origin, agent.origin_heading)
            snapshot = replace(snapshot, forecasts={agent.id: modes}, model=model)
            future = snapshot.tracks[agent.id].between(
                agent.origin_timestamp_ns, agent.origin_timestamp_ns + case.sample.horizon_ns
            )
            write_picture(picture, source.paths[0].resolve().stem, [snapshot], [agent.id], None, future[:, :2])
    return pictures
