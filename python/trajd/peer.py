"""Times the project's PyTorch network as QCNet is usually served: the map and the whole window on every call.

Usage: python -m trajd.peer MODEL RECORDING [--decoder] [--threads N] [--device DEVICE]. It prints one line of JSON.
"""

import argparse
import json
import resource
import statistics
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import torch

from trajd import Map, States
from trajd.data.files import InputError, note
from trajd.data.recording import read_recording
from trajd.data.tracks import Tracks
from trajd.names import AGENT_TYPES
from trajd.qcnet.graph import build_graph
from trajd.qcnet.layers import Attention
from trajd.qcnet.network import Modes, QCNet
from trajd.qcnet.polygons import Polygons
from trajd.qcnet.tuning import keep_freed_memory, use_onednn

_WARM_UP_CALLS = 2
_DEFAULT_FRAME = 49  # the Argoverse 2 benchmark's; trajd.data.argoverse has it too, but needs pyarrow


def read_window(path: Path, frame_id: int, step_ns: int) -> tuple[Map, Tracks]:
    """The map and the tracks as of a frame, from a recording whose states lie on whole steps from time 0."""
    lane_map, rows = Map(), []
    for frame in (each.frame for each in read_recording(path) if each.HasField("frame")):
        lane_map = Map.from_proto(frame.map) if frame.HasField("map") else lane_map
        if not all(
            state.HasField("heading") and state.HasField("velocity_x")
            for agent in frame.agents
            for state in agent.states
        ):
            raise InputError(f"{path} was not imported from a scenario: a state lacks its heading or velocity")
        rows += [
            (
                agent.id,
                (state.x, state.y),
                state.heading,
                (state.velocity_x, state.velocity_y),
                AGENT_TYPES.name(agent.type),
                state.timestamp_ns,
            )
            for agent in frame.agents
            for state in agent.states
        ]
        if frame.id == frame_id and rows:
            ids, position, heading, velocity, types, stamps = zip(*rows, strict=True)
            if min(stamps) < 0 or frame.timestamp_ns != frame_id * step_ns or (np.array(stamps) % step_ns).any():
                raise InputError(f"{path} was not imported from a scenario: its states do not lie on whole steps")
            states = States(ids, position, heading, velocity, types, timestamps_ns=stamps)
            return lane_map, Tracks.of(states, step_ns, frame_id + 1)
    raise InputError(f"{path} has no frame {frame_id} with agents")


def cached_decoder(network: QCNet, polygons: Polygons, tracks: Tracks) -> Callable[[], Modes]:
    """The decoder behind a perfect cache, which holds the edges, the encodings, and the sources' keys and values.

    The network can then decode only this scene.
    """
    (decoded,) = np.nonzero(tracks.present[:, -1])
    with torch.no_grad():
        graph = build_graph(network.hyper, polygons, tracks, decoded).to(network.decoder.traj_emb_h0.device)
        lanes = network.encoder.map_encoder(graph)
        states = network.encoder.agent_encoder(graph, lanes)
        for name, layer in network.decoder.named_modules():
            if isinstance(layer, Attention) and layer.bipartite:
                normed = layer.attn_prenorm_x_src(lanes if name.startswith("pl2m") else states)
                for part, result in (
                    (layer.to_k, layer.to_k(normed)),
                    (layer.to_v, layer.to_v(normed)),
                    (layer.attn_prenorm_x_src, normed),
                ):
                    part.forward = partial(_cached, result)  # type: ignore[method-assign]
    return partial(network.decoder, graph, lanes, states)


def _cached(result: torch.Tensor, _: torch.Tensor) -> torch.Tensor:
    return result


def time_passes(network: torch.nn.Module, device: torch.device) -> list[float]:
    """A list that gains the milliseconds of each forward pass. They leave out finding the edges, and the copies."""
    times_ms: list[float] = []

    def now_ms() -> float:
        if device.type == "cuda":
            torch.cuda.synchronize(device)
        return 1000 * time.perf_counter()

    network.register_forward_pre_hook(lambda *_: times_ms.append(now_ms()))
    network.register_forward_hook(lambda *_: times_ms.append(now_ms() - times_ms.pop()))
    return times_ms


def usable_device(name: str) -> torch.device:
    try:
        return torch.zeros(1, device=name).device
    except (AssertionError, RuntimeError) as error:  # a build without CUDA asserts
        raise InputError(f"PyTorch cannot use the device {name}: {str(error).splitlines()[0]}") from error


def measure(
    model: Path, recording: Path, frame_id: int, calls: int, tuned: bool, device: torch.device, decoder_only: bool
) -> dict[str, object]:
    network = QCNet.load(model).to(device)
    tuning = {
        "keeps_freed_memory": tuned and keep_freed_memory(),
        "uses_onednn": tuned and device.type == "cpu" and use_onednn(network),
    }
    passes_ms = time_passes(network.decoder if decoder_only else network, device)
    lane_map, tracks = read_window(recording, frame_id, round(network.hyper.step_seconds * 1e9))
    polygons = Polygons.of(lane_map)
    call = cached_decoder(network, polygons, tracks) if decoder_only else partial(network.forecast, polygons, tracks)
    times_ms = []
    for _ in range(_WARM_UP_CALLS + calls):
        start_s = time.perf_counter()
        with torch.inference_mode():
            call()
        times_ms.append(1000 * (time.perf_counter() - start_s))
    return {
        **tuning,
        "median_ms": statistics.median(times_ms[_WARM_UP_CALLS:]),
        "network_median_ms": statistics.median(passes_ms[_WARM_UP_CALLS:]),
        "calls_ms": times_ms[_WARM_UP_CALLS:],
        "decoder_only": decoder_only,
        "agents": int(tracks.present[:, -1].sum()),
        "polygons": len(polygons.poses),
        "peak_resident_bytes": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024,
    }


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m trajd.peer", description=(__doc__ or "").splitlines()[0])
    parser.add_argument("model", type=Path)
    parser.add_argument("recording", type=Path)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--device", default="cpu", help="where the network runs, such as cuda:0")
    parser.add_argument("--frame", type=int, default=_DEFAULT_FRAME)
    parser.add_argument("--calls", type=int, default=7)
    parser.add_argument("--decoder", action="store_true", help="time only the decoder, behind a perfect encoder cache")
    parser.add_argument("--stock", action="store_true", help="leave the allocator and the linear layers as they are")
    arguments = parser.parse_args()
    if min(arguments.threads, arguments.calls) < 1:
        parser.error("--threads and --calls must be 1 or more")
    torch.set_num_threads(arguments.threads)
    settings = {"format_version": 1, "torch": torch.__version__, "threads": arguments.threads}
    try:
        device = usable_device(arguments.device)
        timed = measure(
            arguments.model,
            arguments.recording,
            arguments.frame,
            arguments.calls,
            not arguments.stock,
            device,
            arguments.decoder,
        )
        print(json.dumps(settings | {"device": str(device)} | timed))
    except (InputError, OSError) as error:
        note(str(error))
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
