"""The samples of all drives, in a scratch file. Only their index is in memory."""

import hashlib
import os
import pickle
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import IO, Any

import numpy as np

from trajd.arrays import Bools
from trajd.data.model_file import Hyper
from trajd.data.tracks import Tracks
from trajd.qcnet.graph import Graph, build_graph
from trajd.qcnet.polygons import Polygons
from trajd.training.costs import SIZE, Costs, Sizes
from trajd.training.reach import parts_of, within_reach
from trajd.training.samples import Sample, Truth

_ENTRY = np.dtype([("offset", "i8"), ("drive", "i4"), ("stamp_ns", "i8"), ("top_speed_mps", "f4"), ("size", SIZE)])
_FLUSH_BYTES = 32 << 20  # Unwritten pages count against a cgroup's limit.


@dataclass(frozen=True)
class DriveEntry:
    name: str  # without its folder
    kind: str
    reach_ns: int  # samples that are further apart than this share no state
    is_held_out: bool  # the user chose it for validation


class Dataset:
    def __init__(self, hyper: Hyper, costs: Costs, scratch: IO[bytes]) -> None:
        self.hyper, self._costs, self._file = hyper, costs, scratch
        self.drives: list[DriveEntry] = []
        self.largest_map_bytes = 0
        self._entries = bytearray()
        self._digest = hashlib.blake2b(digest_size=8)
        self._contents: set[bytes] = set()
        self._map_offsets: dict[bytes, int] = {}
        self._flushed = 0
        self._map_at: Callable[[int], Polygons] = lru_cache(maxsize=1)(self._read)

    @property
    def index(self) -> Any:
        """[samples] of _ENTRY. No drive can be added while it is held."""
        return np.frombuffer(self._entries, _ENTRY)

    @property
    def sizes(self) -> Sizes:
        return np.asarray(self.index["size"])

    @property
    def digest(self) -> str:
        return self._digest.hexdigest()

    def add(self, samples: Iterable[Sample], describe: Callable[[], DriveEntry]) -> int | None:
        """Returns how many samples the drive gave, or None if it repeats an earlier one. An error adds none."""
        entries, content = bytearray(), hashlib.blake2b(digest_size=16)
        polygons, map_offset = None, 0
        for sample in samples:
            if sample.polygons is not polygons:
                polygons, map_offset = sample.polygons, self._write_map(sample.polygons)
            for part in parts_of(sample):
                reached, needed = within_reach(self.hyper, part)
                size = self._costs.size_of(build_graph(self.hyper, polygons[needed], reached.tracks, reached.decoded))
                offset = self._write((map_offset, np.packbits(needed), *_packed(reached)))
                speed = reached.top_speed_mps(self.hyper.step_seconds)
                entries += np.array((offset, len(self.drives), part.stamp_ns, speed, size), _ENTRY).tobytes()
                content.update(reached.tracks.position.tobytes() + reached.truth.position.tobytes() + needed.tobytes())
        if content.digest() in self._contents:
            return None
        if entries:
            self.drives.append(describe())
            self._entries += entries
            self._contents.add(content.digest())
            self._digest.update(content.digest() + bytes([self.drives[-1].is_held_out]))
        return len(entries) // _ENTRY.itemsize

    def load(self, sample: int) -> tuple[Graph, Truth]:
        map_offset, bits, tracks, motion, decoded, truth = self._read(int(self.index["offset"][sample]))
        polygons = self._map_at(map_offset)
        needed: Bools = np.unpackbits(bits, count=len(polygons.poses)).astype(bool)
        dense = np.zeros((*tracks.present.shape, 5))
        dense[tracks.present] = motion
        tracks = replace(tracks, position=dense[..., :2], heading=dense[..., 2], velocity=dense[..., 3:])
        return build_graph(self.hyper, polygons[needed], tracks, decoded), truth

    def _write_map(self, polygons: Polygons) -> int:
        digest = hashlib.blake2b(digest_size=16)
        for array in vars(polygons).values():
            digest.update(np.ascontiguousarray(array).data)
        if digest.digest() not in self._map_offsets:
            self._map_offsets[digest.digest()] = self._write(polygons)
            self.largest_map_bytes = max(self.largest_map_bytes, sum(each.nbytes for each in vars(polygons).values()))
        return self._map_offsets[digest.digest()]

    def _write(self, value: object) -> int:
        offset = self._file.seek(0, os.SEEK_END)
        if offset - self._flushed > _FLUSH_BYTES:
            os.fdatasync(self._file.fileno())
            self._flushed = offset
        pickle.dump(value, self._file, pickle.HIGHEST_PROTOCOL)
        return offset

    def _read(self, offset: int) -> Any:
        self._file.seek(offset)
        return pickle.load(self._file)  # The file has no name, so only this process can have written it.


def _packed(sample: Sample) -> tuple[object, ...]:
    """Only the states that are present."""
    tracks, nothing = sample.tracks, np.zeros(0)
    motion = np.dstack([tracks.position, tracks.heading, tracks.velocity])[tracks.present]
    labels = Tracks(tracks.ids, tracks.types, tracks.present, nothing, nothing, nothing, tracks.is_live)
    return labels, motion, sample.decoded, sample.truth
