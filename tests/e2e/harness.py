"""Starts real daemons, and compares their forecasts with expected values.

TRAJD_BUILD and TRAJD_FIXTURES name the folders that make fills, and TRAJD_AV2_DIR one of real scenes.
TRAJD_E2E_SET adds settings, such as "backend=cuda device=1", to every daemon. TRAJD_E2E_DAEMON replaces its command.
"""

import json
import os
import shlex
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from safetensors import safe_open

import trajd
from trajd import trajd_pb2 as pb
from trajd.data.recording import scene_requests

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / os.environ.get("TRAJD_BUILD", "build")
FIXTURES = ROOT / os.environ.get("TRAJD_FIXTURES", "build/fixtures")
AV2 = ROOT / os.environ.get("TRAJD_AV2_DIR", "../shared/av2")
JUNCTION = ROOT / "tests/fixtures/junction"
STARTER = ROOT / "config/starter.safetensors"
SETTINGS = os.environ.get("TRAJD_E2E_SET", "").split()
COMMAND = shlex.split(os.environ.get("TRAJD_E2E_DAEMON", "")) or [str(BUILD / "bin/trajd")]
PATIENCE_S = 1800  # enough for an emulated processor on a loaded machine

TOLERANCE, PROBABILITY_TOLERANCE = 2e-4, 2e-5
FAST_WORST_M, FAST_MEAN_M = 0.05, 0.005


class DidNotStart(Exception):
    """Its text is the daemon's log."""


class Daemon:
    """`model` is a file, the name of a fixture, or None for the default."""

    def __init__(self, model, *settings, address=None):
        self._folder = tempfile.TemporaryDirectory(prefix="trajd-")  # pytest's paths are too long for a socket
        self._log = Path(self._folder.name, "log")
        self.address = address or f"unix:{self._folder.name}/socket"
        self._command = [*COMMAND, "--listen", self.address]
        if model:
            self._command += ["--model", FIXTURES / f"{model}.safetensors" if isinstance(model, str) else model]
        for setting in ("backend=cpu", f"inference_timeout={PATIENCE_S}", "client_timeout=600", *SETTINGS, *settings):
            self._command += ["--set", setting]
        self.start()

    def start(self):
        with self._log.open("w") as log:
            self.process = subprocess.Popen(self._command, stdout=log, stderr=log)
        deadline = time.monotonic() + PATIENCE_S
        while self.process.poll() is None and time.monotonic() < deadline:
            try:
                self.client(status_only=True).close()
                return
            except trajd.Rejected:  # for want of a token
                return
            except trajd.Disconnected:
                time.sleep(0.01)
        self.kill()
        raise DidNotStart(self._log.read_text())

    def kill(self):
        self.process.kill()
        self.process.wait()

    def log(self):
        return self._log.read_text()

    def client(self, **options):
        return trajd.Client(self.address, **{"timeout_s": PATIENCE_S, **options})

    def __enter__(self):
        return self

    def __exit__(self, *_):
        with self._folder:
            if self.process.returncode is None:
                self.process.send_signal(signal.SIGCONT)
                self.process.terminate()
                assert self.process.wait(PATIENCE_S) == 0, self._log.read_text()


def run(*command, status=0, **options):
    done = subprocess.run([str(each) for each in command], capture_output=True, text=True, **options)
    assert done.returncode == status and "Traceback" not in done.stderr, done.stdout + done.stderr
    return done


def trajkit(*arguments, **options):
    return run(Path(sys.executable).with_name("trajkit"), *arguments, **options)


def assert_refused(arguments, *words):
    """trajkit fails with one line that holds these words."""
    said = trajkit(*arguments, status=1).stderr
    assert said.count("\n") == 1 and all(str(word) in said for word in words), said


def frames_of(scene):
    return [request.frame for request in scene_requests(scene) if request.HasField("frame")]


def stream(daemon, scene, steps):
    """Sends the scene one step at a time, and returns the forecasts at these steps. The others are only encoded."""
    forecasts = {}
    with daemon.client(max_gap_ns=0, reconnect=False) as client:
        for frame in frames_of(scene)[: max(steps) + 1]:
            for agent in frame.agents:
                agent.priority = pb.PRIORITY_NORMAL if frame.id in steps else pb.PRIORITY_CONTEXT_ONLY
            forecast = client.predict(frame)
            assert forecast.status == "ok", forecast.warnings
            if frame.id in steps:
                forecasts[frame.id] = forecast
    return forecasts


def read_expected(path):
    """By step: the ids, and the tensors by name."""
    names = ("offset", "scale", "probability", "heading", "concentration")
    with safe_open(path, "numpy") as file:
        ids = {int(key[:-4]): json.loads(value) for key, value in file.metadata().items() if key.endswith(".ids")}
        held = set(file.keys())
        return {
            step: (ids[step], {name: file.get_tensor(f"{step}.{name}") for name in names if f"{step}.{name}" in held})
            for step in sorted(ids)
        }


def as_expected(forecast):
    """A forecast in the form of the expected values, whose modes are in the model's order."""
    tensors = {
        "offset": forecast.position - forecast.origin[:, None, None],
        "scale": forecast.scale,
        "probability": forecast.probability,
    }
    if forecast.heading_concentration is not None:
        tensors |= {"heading": forecast.heading, "concentration": forecast.heading_concentration}
    at = (np.arange(len(forecast.ids))[:, None], forecast.mode_index.argsort(axis=1))
    return forecast.ids, {name: tensor[at] for name, tensor in tensors.items()}


def differences(found, expected):
    (ids, tensors), (expected_ids, expected_tensors) = found, expected
    assert sorted(ids) == sorted(expected_ids) and ids
    assert {name: each.shape for name, each in tensors.items()} == {
        name: each.shape for name, each in expected_tensors.items()
    }
    rows = [ids.index(each) for each in expected_ids]
    apart = {name: tensors[name][rows].astype(np.float64) - each for name, each in expected_tensors.items()}
    if "heading" in apart:  # the daemon's carry on from an origin heading that is wrapped
        apart["heading"] = (apart["heading"] + np.pi) % (2 * np.pi) - np.pi
    return apart


def assert_exact(found, expected):
    """Returns the largest error of each tensor. A NaN fails."""
    worst = {name: float(np.abs(each).max()) for name, each in differences(found, expected).items()}
    for name, error in worst.items():
        assert error <= (PROBABILITY_TOLERANCE if name == "probability" else TOLERANCE), f"{name} is off by {error}"
    return worst


def distances_m(found, expected):
    return np.linalg.norm(differences(found, expected)["offset"], axis=-1).ravel()


def assert_fast(distances):
    assert distances.max() <= FAST_WORST_M and distances.mean() <= FAST_MEAN_M, (distances.max(), distances.mean())
