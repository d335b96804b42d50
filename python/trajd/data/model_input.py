"""What the model reads of a session's requests: its tracks on the time grid and its polygons, with live repairs.

The daemon's own code does the work, through daemon/offline/offline.h.

    with ModelInput(hello, step_ns, hyper.window_steps) as seen:
        for request in requests:
            if seen.take(request):
                tracks, polygons = seen.window().tracks, Polygons.of_built(seen.map())
"""

import ctypes
from dataclasses import dataclass
from enum import IntEnum
from functools import cache

import numpy as np

from trajd import trajd_pb2 as pb
from trajd.arrays import Bools, Floats, Ints
from trajd.data.files import InputError
from trajd.data.recording import input_kind_of
from trajd.data.tracks import Tracks
from trajd.names import AGENT_TYPES
from trajd.native import load_library

_MAX_STAMP_NS, _MAX_GAP_NS = 4 * 10**18, 2 * 10**9
_POINTS_A_LANE = 40

_OPTIONS = np.dtype([("times", "i8", 3), ("sizes", "i4", 4), ("flags", "i4", 3)], align=True)
_SUMMARY = np.dtype(
    [(name, "i8") for name in ("step", "step_stamp_ns", "restarts", "map_version")]
    + [(name, "i4") for name in ("states", "polygons", "vertices", "links")]
)
_STATE = np.dtype(
    [
        ("motion", "f8", 5),
        *((name, "i4") for name in ("track", "step")),
        *((name, "u1") for name in ("type", "is_forecast", "is_carried")),
        ("id", "S65"),
    ],
    align=True,
)


class _Outcome(IntEnum):
    ACCEPTED, REFUSED, OTHER, MALFORMED, NO_MEMORY = range(5)


class _Warning(ctypes.Structure):
    _fields_ = (("code", ctypes.c_int), ("agent_id", ctypes.c_char * 65), ("message", ctypes.c_char * 187))


@cache
def _library() -> ctypes.CDLL:
    library, pointer = load_library("libtrajd-scene.so.1", "daemon"), ctypes.c_void_p
    for name, result, arguments in (
        ("open", pointer, [pointer]),
        ("close", None, [pointer]),
        ("take", ctypes.c_int, [pointer, ctypes.c_char_p, ctypes.c_size_t]),
        ("warning", ctypes.POINTER(_Warning), [pointer, ctypes.c_int]),
        ("summarise", None, [pointer] * 2),
        ("read_window", None, [pointer] * 2),
        ("read_map", None, [pointer] * 4),
    ):
        function = getattr(library, f"offline_{name}")
        function.restype, function.argtypes = result, arguments
    return library


@dataclass(frozen=True, eq=False)
class Window:
    """The history window. A track that has jumped takes a row for each stretch, all with its id."""

    tracks: Tracks
    is_forecast: Bools  # [tracks]: it is at the newest step, and is more than context
    is_carried: Bools  # [tracks]: its state at the newest step was moved there from another


@dataclass(frozen=True, eq=False)
class BuiltMap:
    """Polygons in the order that breaks ties. Marks and kinds are rows of the model's embeddings."""

    vertices: Floats  # [vertices][2]: each polygon's left boundary, right boundary and centreline
    vertex_counts: Ints  # [polygons][3]
    marks: Ints  # [polygons][3]
    kinds: Ints  # [polygons][type, intersection]
    links: Ints  # [links][source, receiver, type]


class ModelInput:
    """One session. The limits are the daemon's settings of the same names; with `max_lanes` 0, maps are ignored."""

    def __init__(
        self, hello: pb.Hello, step_ns: int, window_steps: int, max_agents: int = 2048, max_lanes: int = 1 << 17
    ) -> None:
        if not 0 <= hello.max_gap_ns <= _MAX_GAP_NS or abs(hello.grid_origin_ns) > _MAX_STAMP_NS:
            raise InputError("its Hello has a max_gap_ns or a grid_origin_ns that the daemon would reject")
        self.window_steps, self.is_live = window_steps, input_kind_of(hello) == "live"
        self.is_refused = False  # whether the last request was a frame that the daemon would refuse
        times = (step_ns, hello.grid_origin_ns, hello.max_gap_ns)
        sizes = (window_steps, max_agents, max_lanes, _POINTS_A_LANE * max_lanes)
        flags = (hello.HasField("grid_origin_ns"), hello.grid_origin_is_provisional, self.is_live)
        options = np.array((times, sizes, flags), _OPTIONS)
        self._summary = np.zeros((), _SUMMARY)
        self._handle = _library().offline_open(options.ctypes.data)
        if not self._handle:
            raise MemoryError

    def __enter__(self) -> "ModelInput":
        return self

    def __exit__(self, *_: object) -> None:
        _library().offline_close(self._handle)
        self._handle = None

    def take(self, request: pb.Request | bytes) -> bool:
        """Takes a request, packed or not. Returns whether it is a frame that the daemon would forecast."""
        packed = request if isinstance(request, bytes) else request.SerializeToString()
        outcome = _library().offline_take(self._handle, packed, len(packed))
        if outcome == _Outcome.MALFORMED:
            raise InputError("it holds a message that is not a request")
        if outcome == _Outcome.NO_MEMORY:
            raise MemoryError
        _library().offline_summarise(self._handle, self._summary.ctypes.data)
        self.is_refused = outcome == _Outcome.REFUSED
        return bool(outcome == _Outcome.ACCEPTED)

    @property
    def step(self) -> int:
        """The newest step, counted from the grid's origin."""
        return int(self._summary["step"])

    @property
    def step_stamp_ns(self) -> int:
        return int(self._summary["step_stamp_ns"])

    @property
    def restarts(self) -> int:
        """Goes up with each frame that starts the tracks afresh: the first, and one after a reset or a jump back."""
        return int(self._summary["restarts"])

    @property
    def map_version(self) -> int:
        """Changes with each frame that has a map."""
        return int(self._summary["map_version"])

    def warnings(self) -> list[tuple[int, str, str]]:
        """The code, agent id and message of each warning about the last request, less the integration mistakes."""
        found: list[tuple[int, str, str]] = []
        while warning := _library().offline_warning(self._handle, len(found)):
            found.append((warning[0].code, warning[0].agent_id.decode(errors="replace"), warning[0].message.decode()))
        return found

    def window(self) -> Window:
        states = np.zeros(int(self._summary["states"]), _STATE)
        _library().offline_read_window(self._handle, states.ctypes.data)
        labels = states[np.unique(states["track"], return_index=True)[1]]
        order = labels["id"].argsort(kind="stable")
        labels, row = labels[order], order.argsort()[states["track"]]
        present = np.zeros((len(labels), self.window_steps), dtype=bool)
        motion, flags = np.zeros((*present.shape, 5)), np.zeros((2, len(labels)), dtype=bool)
        present[row, states["step"]], motion[row, states["step"]] = True, states["motion"]
        newest = states["step"] == self.window_steps - 1
        flags[:, row[newest]] = states["is_forecast"][newest], states["is_carried"][newest]
        types = (labels["type"].astype(np.int64) - 1) % len(AGENT_TYPES.numbers)
        ids = [each.decode() for each in labels["id"]]
        return Window(
            Tracks(ids, types, present, motion[..., :2], motion[..., 2], motion[..., 3:], self.is_live), *flags
        )

    def map(self) -> BuiltMap:
        polygons = np.zeros((int(self._summary["polygons"]), 8), np.int32)
        vertices = np.zeros((int(self._summary["vertices"]), 2))
        links = np.zeros((int(self._summary["links"]), 3), np.int32)
        _library().offline_read_map(self._handle, polygons.ctypes.data, vertices.ctypes.data, links.ctypes.data)
        counts, marks, kinds = np.split(polygons.astype(np.int64), [3, 6], axis=1)
        return BuiltMap(vertices, counts, marks, kinds, links.astype(np.int64))
