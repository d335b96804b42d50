"""Weights made by a formula, so that tests and benchmarks need no large file. They forecast nonsense."""

import math
from dataclasses import replace
from pathlib import Path

import numpy as np

from trajd.arrays import Floats
from trajd.data.model_file import STANDARD, Hyper, tensor_shapes, write_model

NOTICE = "Test weights made by a formula: the forecasts are nonsense."

# A small model with awkward sizes, short radii and heading output.
ODD = replace(
    STANDARD,
    hidden_dim=48,
    num_heads=5,
    head_dim=8,
    num_freq_bands=10,
    num_map_layers=2,
    num_agent_layers=3,
    num_dec_layers=1,
    num_modes=3,
    num_future_steps=30,
    num_recurrent_steps=2,
    time_span=4,
    num_t2m_steps=7,
    pl2pl_radius=35,
    pl2a_radius=25,
    a2a_radius=20,
    pl2m_radius=60,
    a2m_radius=45,
    output_head=True,
)
MODELS = {"standard": STANDARD, "odd": ODD}


def fnv1a_64(text: str) -> int:
    value = 0xCBF29CE484222325
    for byte in text.encode():
        value = (value ^ byte) * 0x100000001B3 % 2**64
    return value


def formula_tensor(name: str, shape: tuple[int, ...]) -> Floats:
    """SplitMix64, seeded by the tensor's name, scaled by the tensor's role."""
    u64 = np.uint64
    z = u64(fnv1a_64(name)) + np.arange(1, math.prod(shape) + 1, dtype=u64) * u64(0x9E3779B97F4A7C15)
    z = (z ^ z >> u64(30)) * u64(0xBF58476D1CE4E5B9)
    z = (z ^ z >> u64(27)) * u64(0x94D049BB133111EB)
    z ^= z >> u64(31)
    uniform = (z >> u64(40)).astype(np.float64).reshape(shape) / 2**23 - 1
    if name.endswith("freqs.weight"):
        values = 0.25 * uniform
    elif name.endswith(("_emb.weight", "traj_emb_h0")):
        values = 0.5 * uniform
    elif len(shape) == 2:
        values = uniform * math.sqrt(3 / shape[1])
    elif name.endswith(".weight"):
        values = 1 + 0.25 * uniform
    else:
        values = 0.1 * uniform
    return np.asarray(values, dtype=np.float32)


def write_formula_model(path: Path, hyper: Hyper, name: str) -> None:
    tensors = {key: formula_tensor(key, shape) for key, shape in tensor_shapes(hyper).items()}
    write_model(path, hyper, tensors, f"formula-{name}", NOTICE)
