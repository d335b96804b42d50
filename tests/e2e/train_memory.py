"""Trains on made-up scenes that differ tenfold, under a limit that the kernel enforces, and compares the peaks.

`make bench-train-memory` runs it on the standard size under 4 GB, and test_train_memory.py on a small one.
"""

import re
import resource
import tempfile
from pathlib import Path

import numpy as np

from harness import trajkit
from trajd import Lane, Map, States
from trajd.data.recording import scene_requests, write_recording
from trajd.data.scene import Scene

MB = 1 << 20


def write_traffic(path, agents, seconds=11, seed=0):
    """Cars that brake or speed up on a straight road of six lanes, which is as long as they need."""
    rng, times = np.random.default_rng(seed), np.arange(round(10 * seconds)) / 10
    pieces = 4 + agents // 2
    lanes = [
        Lane(lane * 1000 + piece, np.column_stack([np.linspace(0, 20, 5) + 20 * piece, np.full(5, 3.5 * lane)]))
        for lane in range(6)
        for piece in range(pieces)
    ]
    start, speed, swing = rng.uniform([0, 3, -2], [6 * agents, 8, 2], (agents, 3)).T[..., None]
    x, velocity = start + speed * times + 2 * swing * np.sin(times / 2), speed + swing * np.cos(times / 2)
    y, stamps = np.arange(agents).repeat(len(times)) % 6 * 3.5, np.arange(len(times)) * 10**8
    states = States(
        np.arange(agents).repeat(len(times)),
        np.column_stack([x.ravel(), y]),
        np.zeros(x.size),
        np.column_stack([velocity.ravel(), np.zeros(x.size)]),
        timestamps_ns=np.tile(stamps, agents),
    )
    scene = Scene(path.stem, states, list(enumerate(stamps.tolist())), Map(lanes))
    write_recording(path, scene_requests(scene, max_gap_ns=None))
    return path


def train_under_limit(folder, crowds, memory_mb, limit_mb, *options):
    """Returns the run, its peak after the first batch and its last peak, in MB. Allocations beyond the limit fail."""
    data = [write_traffic(folder / f"{agents}.rec", agents, 7, seed=agents) for agents in crowds]
    held_out = write_traffic(folder / "held-out.rec", min(crowds), 7)
    done = trajkit(
        *("train", "--data", *data, "--validation", held_out, "--every", 5, "--memory", f"{memory_mb}M", *options),
        *("-o", folder / "model.safetensors"),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (limit_mb * MB,) * 2),
    )
    last, first = re.search(r"Peak memory: (\d+) MB; after the first batch: (\d+) MB", done.stdout).groups()
    return done, int(first), int(last)


def main():
    with tempfile.TemporaryDirectory() as folder:
        done, first, last = train_under_limit(
            Path(folder), (10, 25, 50, 100), 4096, 4096, "--size", "standard", "--steps", 8
        )
    by_kernel = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss // 1024
    print(f"{done.stderr}{done.stdout}The kernel counts a peak of {by_kernel} MB, {last / first:.3f} of the first.")
    if by_kernel > min(4096, 1.1 * first):
        raise SystemExit("That is too much.")


if __name__ == "__main__":
    main()
