"""Recordings: files of the requests that a client sends."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from google.protobuf.message import DecodeError

from trajd import trajd_pb2 as pb
from trajd.data.files import InputError, note, replacing
from trajd.data.scene import Scene
from trajd.wire import PROTOCOL_VERSION, delimit, take_message

_BLOCK_BYTES = 1 << 20


def input_kind_of(hello: pb.Hello) -> str:
    """Either "live" or "verbatim", as the daemon decides it."""
    if hello.input in (pb.INPUT_KIND_LIVE, pb.INPUT_KIND_VERBATIM):
        return "live" if hello.input == pb.INPUT_KIND_LIVE else "verbatim"
    return "verbatim" if hello.HasField("max_gap_ns") and hello.max_gap_ns == 0 else "live"


def session_options(hello: pb.Hello) -> dict[str, Any]:
    """The options of a Client that replays a recording with this Hello, and gets a forecast for every frame."""
    options = {name: getattr(hello, name) for name in ("grid_origin_ns", "max_gap_ns") if hello.HasField(name)}
    is_provisional = hello.grid_origin_is_provisional
    return options | {"input": input_kind_of(hello), "grid_origin_is_provisional": is_provisional, "supersede": False}


def scene_requests(
    scene: Scene,
    *,
    max_gap_ns: int | None = 0,
    input_kind: str | None = None,
    history_ns: int = 0,
    map_every_frame: bool = False,
) -> Iterator[pb.Request]:
    """A Hello and the frames. Each frame also repeats the states of the `history_ns` before it.

    The Hello names `input_kind` only if `max_gap_ns` implies the other kind.
    """
    hello = pb.Hello(protocol_version=PROTOCOL_VERSION, client_name="trajkit", max_gap_ns=max_gap_ns, supersede=False)
    if input_kind not in (None, input_kind_of(hello)):
        hello.input = pb.INPUT_KIND_LIVE if input_kind == "live" else pb.INPUT_KIND_VERBATIM
    yield pb.Request(hello=hello)
    lane_map = scene.map.to_proto() if scene.map else None
    order = scene.timestamps_ns.argsort(kind="stable")
    states, stamps = scene.states[order], scene.timestamps_ns[order]
    sent = 0
    for count, (frame_id, stamp_ns) in enumerate(scene.frames):
        first = min(sent, int(stamps.searchsorted(max(stamp_ns - history_ns, int(stamps[0]) if len(stamps) else 0))))
        sent = int(stamps.searchsorted(stamp_ns, "right"))
        frame = pb.Frame(
            id=frame_id,
            timestamp_ns=stamp_ns,
            agents=states[first:sent].to_proto(),
            map=lane_map if count == 0 or map_every_frame else None,
            ego_id=scene.ego_id,
        )
        yield pb.Request(frame=frame)


def write_recording(path: Path, requests: Iterable[pb.Request]) -> None:
    with replacing(path) as partial, partial.open("wb") as file:
        file.writelines(delimit(request) for request in requests)


def read_recording(path: Path) -> list[pb.Request]:
    """The Hello and the requests after it. A truncated file is read up to its last whole message."""
    return list(stream_recording(path))


def stream_recording(path: Path) -> Iterator[pb.Request]:
    """The same, for a file that need not fit in memory."""
    unread, count = bytearray(), 0
    not_a_recording = InputError(f"{path} is not a recording; trajkit import and trajctl record make those")
    with path.open("rb") as file:
        while block := file.read(_BLOCK_BYTES):
            unread += block
            try:
                while (body := take_message(unread)) is not None:
                    request = pb.Request.FromString(body)
                    if count == 0 and not request.HasField("hello"):
                        raise not_a_recording
                    if count == 0 and (version := request.hello.protocol_version) != PROTOCOL_VERSION:
                        raise InputError(
                            f"{path} is a recording of version {version}, and this trajkit reads {PROTOCOL_VERSION}"
                        )
                    count += 1
                    yield request
            except DecodeError as error:
                raise (
                    InputError(f"{path} is damaged after its message {count}") if count else not_a_recording
                ) from error
    if count == 0:
        raise not_a_recording
    if unread:
        note(f"{path} was cut short; its first {count} messages are whole")
