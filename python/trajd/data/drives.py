"""A drive in any format that trajkit reads, as the requests that a client would send."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from trajd import trajd_pb2 as pb
from trajd.data.argoverse import read_scenario
from trajd.data.checks.lanes import check_map
from trajd.data.commonroad.scenario import read_commonroad
from trajd.data.files import InputError, note
from trajd.data.map_files import is_lanelet2, read_lanelet2
from trajd.data.recording import input_kind_of, scene_requests, stream_recording
from trajd.data.scene import Scene
from trajd.data.sources import KINDS, Source, find_sources
from trajd.data.tabular.csv_lanes import read_any_map
from trajd.data.tabular.csv_scene import DEFAULT_MAX_GAP_NS, LONGEST_MAX_GAP_NS, read_csv_scene
from trajd.data.tabular.options import CsvOptions
from trajd.maps import Map

BAG_OPTIONS = ("topic", "odometry_topic", "map_frame", "ego_offset")
CSV_OPTIONS = tuple(each.name for each in fields(CsvOptions) if each.name != "map")
_WHOLE_HISTORY_NS = 6 * 10**9


@dataclass(frozen=True, kw_only=True)
class DriveOptions:
    """Each field is the option of trajkit import that has its name. `csv` and `bag` hold those that were given."""

    ego: str | None = None
    input: str | None = None  # live or verbatim
    max_gap: float | None = None  # s
    whole_histories: bool = False
    map_every_frame: bool = False
    map: Path | None = None
    projector: Path | None = None
    origin: str | None = None
    csv: Mapping[str, Any] = field(default_factory=dict)
    bag: Mapping[str, Any] = field(default_factory=dict)

    def check(self, sources: Sequence[Source]) -> None:
        """Refuses the options of a format that none of the sources has, and a map that cannot be read."""
        for owner, used in (("csv", self.csv), ("bag", self.bag)):
            if used and all(source.kind != owner for source in sources):
                flags = ", ".join(f"--{name.replace('_', '-')}" for name in used)
                what = f"{sources[0].paths[0]} is {KINDS[sources[0].kind]}"
                raise InputError(f"{what}, so it takes no options for {KINDS[owner]}: {flags}")
        if not self.has_lanelet2 and (self.projector is not None or self.origin is not None):
            raise InputError("--projector and --origin are for a Lanelet2 map; pass --map FILE.osm too")
        if self.has_lanelet2 or any(source.kind != "csv" for source in sources):
            _ = self.lane_map  # It is read once, and its faults are not blamed on a drive.

    @property
    def max_gap_ns(self) -> int | None:
        return None if self.max_gap is None else round(self.max_gap * 1e9)

    @cached_property
    def has_lanelet2(self) -> bool:
        return self.map is not None and is_lanelet2(self.map)

    @cached_property
    def lane_map(self) -> Map | None:
        if self.map is None:
            return None
        return (
            read_lanelet2(self.map, self.projector, self.origin) if self.has_lanelet2 else read_any_map(self.map, None)
        )


@dataclass(frozen=True, eq=False)
class Drive:
    source: Source
    requests: Callable[[], Iterable[pb.Request]]  # gives a Hello, and then frames and resets
    scenes: Sequence[Scene] = ()  # what the requests were made from; a recording has none


def read_drives(paths: Sequence[Path], options: DriveOptions | None = None) -> Iterator[Drive]:
    """The drives in recordings, scenarios, bags, CSV and CommonRoad files, and folders of those, one at a time."""
    options = options or DriveOptions()
    sources = find_sources(paths, options.map)
    options.check(sources)
    return (read_drive(source, options) for source in sources)


def read_drive(source: Source, options: DriveOptions, streaming: bool = False) -> Drive:
    """With `streaming`, a recording is read only as its requests are taken, and its faults are raised then."""
    if source.kind == "recording" and streaming:
        return Drive(source, lambda: _amended(stream_recording(source.paths[0]), options))
    if source.kind == "recording":
        requests = list(_amended(stream_recording(source.paths[0]), options))
        return Drive(source, lambda: requests)
    max_gap_ns = options.max_gap_ns
    is_benchmark = source.kind == "scenario" and not options.has_lanelet2  # Lanelet2's long lanes need live input.
    input_kind = options.input or ("verbatim" if is_benchmark or max_gap_ns == 0 else "live")
    if source.kind == "scenario" and input_kind == "verbatim" and max_gap_ns is None:
        max_gap_ns = 0
    scenes = _read_scenes(source, options, input_kind == "verbatim")
    if options.ego is not None:
        if not any(options.ego in scene.states.ids for scene in scenes):
            raise InputError(f"{source.name} has no track {options.ego}")
        scenes = [replace(scene, ego_id=options.ego) for scene in scenes]
    if max_gap_ns is not None and max_gap_ns > LONGEST_MAX_GAP_NS:
        note(f"the daemon will refuse this recording: --max-gap may be {LONGEST_MAX_GAP_NS / 1e9:g} s at most")
    positions = np.concatenate([scene.states.position for scene in scenes])
    for finding in check_map(scenes[0].map, positions) if scenes[0].map else ():
        note(f"{options.map or source.paths[0]}: {finding}")
    return Drive(source, partial(_requests, scenes, options, max_gap_ns, input_kind), scenes)


def _read_scenes(source: Source, options: DriveOptions, is_verbatim: bool) -> list[Scene]:
    gap_ns = DEFAULT_MAX_GAP_NS if options.max_gap_ns is None else options.max_gap_ns
    # A table of lanes for CSV files is left to their reader, since it shares their units.
    lane_map = options.lane_map if options.has_lanelet2 or source.kind != "csv" else None
    if source.kind == "scenario":
        scenes = [read_scenario(source.paths[0], lane_map)]
    elif source.kind == "commonroad":
        scenes = [read_commonroad(source.paths[0], gap_ns)]
    elif source.kind == "bag":
        from trajd.data.bag import BagOptions, read_bag  # rosbags is slow to import

        scenes = read_bag(source.paths, BagOptions(**options.bag), is_verbatim)
    else:
        csv_options = CsvOptions(**options.csv, map=None if lane_map else options.map)
        scenes = [read_csv_scene(source.paths, csv_options, gap_ns, options.ego, is_verbatim)]
    return [replace(scene, map=lane_map or scene.map) for scene in scenes]


def _requests(
    scenes: Sequence[Scene], options: DriveOptions, max_gap_ns: int | None, input_kind: str
) -> Iterator[pb.Request]:
    """One Hello, and a Reset between two scenes."""
    for place, scene in enumerate(scenes):
        requests = scene_requests(
            scene if place == 0 or options.map_every_frame else replace(scene, map=None),
            max_gap_ns=max_gap_ns,
            input_kind=input_kind,
            history_ns=_WHOLE_HISTORY_NS * options.whole_histories,
            map_every_frame=options.map_every_frame,
        )
        hello = next(requests)
        yield hello if place == 0 else pb.Request(reset=pb.Reset())
        yield from requests


def _amended(requests: Iterator[pb.Request], options: DriveOptions) -> Iterator[pb.Request]:
    """A recording, with the options that were given in place of its own."""
    hello, has_map = next(requests).hello, False
    input_kind = options.input or ("verbatim" if options.max_gap_ns == 0 else input_kind_of(hello))
    if options.max_gap_ns is not None:
        hello.max_gap_ns = options.max_gap_ns
    if input_kind != input_kind_of(hello):
        hello.input = pb.INPUT_KIND_LIVE if input_kind == "live" else pb.INPUT_KIND_VERBATIM
    yield pb.Request(hello=hello)
    for request in requests:
        if request.HasField("frame") and options.lane_map:
            request.frame.ClearField("map")
            if not has_map:
                request.frame.map.CopyFrom(options.lane_map.to_proto())
            has_map = True
        if request.HasField("frame") and options.ego is not None:
            request.frame.ego_id = options.ego
        yield request
