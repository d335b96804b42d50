"""Finds the drives that some paths name, and tells their formats apart."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from google.protobuf.message import DecodeError

from trajd import trajd_pb2 as pb
from trajd.data.argoverse import MAP_FILE, TRACKS_FILE
from trajd.data.commonroad.scenario import is_xml
from trajd.data.files import InputError
from trajd.wire import take_message

KINDS = {
    "recording": "a recording",
    "scenario": "a folder",
    "bag": "a bag",
    "commonroad": "a CommonRoad scenario",
    "csv": "a CSV file",
}
_BAG_SUFFIXES = (".mcap", ".db3", ".zstd", ".bag")
_NAMES_IN_FOLDERS = re.compile(r".*\.(rec(\.\d+)?|xml|csv)", re.IGNORECASE)  # A recorder numbers its later sessions.


@dataclass(frozen=True)
class Source:
    """The files of one drive."""

    paths: tuple[Path, ...]
    kind: str  # one of KINDS

    @property
    def name(self) -> str:
        return " and ".join(map(str, self.paths))


def joined_source(paths: Sequence[Path]) -> Source:
    """All the paths as one drive."""
    kinds = {_kind_of(path) for path in paths}
    if "scenario" in kinds and len(paths) > 1:
        raise InputError("a scenario's folder is imported alone; only CSV files can be joined into one scene")
    if (alone := kinds & {"commonroad", "recording"}) and len(paths) > 1:
        raise InputError(f"{KINDS[min(alone)]} is imported alone; only CSV files can be joined into one scene")
    if len(kinds) > 1:
        raise InputError("a bag cannot be joined with CSV files")
    return Source(tuple(paths), kinds.pop())


def find_sources(paths: Sequence[Path], beside: Path | None = None) -> list[Source]:
    """Each file or bag is a drive. A folder gives its Argoverse 2 scenarios at any depth, or else its other drives.

    `beside` is a file that is no drive, such as a map. A drive that is named twice counts once.
    """
    found: dict[Path, Source] = {}
    for path in paths:
        path.stat()
        inner = [path]
        if _kind_of(path) == "scenario":
            inner = list(_scenario_folders(path))
            if not any(map(_is_scenario, inner)):
                others = [each for each in _other_drives(path) if not beside or each.resolve() != beside.resolve()]
                inner = others or inner
        for each in inner:
            found.setdefault(each.absolute(), Source((each,), _kind_of(each)))
    return list(found.values())


def _kind_of(path: Path) -> str:
    if path.match(TRACKS_FILE):
        raise InputError(f"{path} is only part of a scenario; name its folder")
    with suppress(OSError):  # Reading it reports that.
        if _is_bag(path):
            return "bag"
        if is_xml(path) and not path.is_dir():
            return "commonroad"
        if _is_recording(path):
            return "recording"
    return "scenario" if path.is_dir() else "csv"


def _is_bag(path: Path) -> bool:
    if not path.is_dir():
        return path.suffix in _BAG_SUFFIXES or path.name == "metadata.yaml"
    return not any(path.glob(TRACKS_FILE)) and any(each.is_file() and _is_bag(each) for each in path.iterdir())


def _is_recording(path: Path) -> bool:
    if path.suffix == ".rec" or not path.is_file():
        return path.suffix == ".rec" and not path.is_dir()
    with path.open("rb") as file, suppress(DecodeError):
        return pb.Request.FromString(take_message(bytearray(file.read(4096))) or b"").hello.protocol_version > 0
    return False


def _is_scenario(folder: Path) -> bool:
    return any(folder.glob(TRACKS_FILE)) or any(folder.glob(MAP_FILE))


def _visible(folder: Path) -> list[Path]:
    return sorted(each for each in folder.iterdir() if not each.name.startswith((".", "__")))


def _scenario_folders(folder: Path) -> Iterator[Path]:
    """Every folder with a scenario's file. A folder with no subfolders counts too, so that an empty one is reported."""
    inner = [each for each in _visible(folder) if each.is_dir()]
    is_scenario = _is_scenario(folder)
    if is_scenario or not inner:
        yield folder
    for each in filter(_is_scenario, inner) if is_scenario else inner:
        try:
            yield from _scenario_folders(each)
        except OSError:  # Reading it as a scenario reports that.
            yield each


def _other_drives(folder: Path) -> Iterator[Path]:
    for each in _visible(folder):
        try:
            if each.is_dir():
                yield from [each] if _is_bag(each) else _other_drives(each)
            elif _NAMES_IN_FOLDERS.fullmatch(each.name):
                yield each
        except OSError:
            yield each
