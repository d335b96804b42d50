"""The model file: its hyper-parameters, the tensors that follow from them, and its metadata."""

import hashlib
import json
import math
from collections.abc import Mapping
from dataclasses import MISSING, asdict, dataclass, fields
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from trajd.arrays import Floats
from trajd.data.files import InputError, replacing

FORMAT = {"format": "trajd-model", "format_version": "1"}
Shapes = dict[str, tuple[int, ...]]


@dataclass(frozen=True, kw_only=True)
class Hyper:
    """The hyper-parameters, under the names that QCNet's checkpoints give them."""

    input_dim: int = 2
    output_dim: int = 2
    hidden_dim: int
    num_heads: int
    head_dim: int
    num_freq_bands: int
    num_map_layers: int
    num_agent_layers: int
    num_dec_layers: int
    num_modes: int
    num_historical_steps: int
    num_future_steps: int
    num_recurrent_steps: int
    time_span: int
    num_t2m_steps: int
    pl2pl_radius: float
    pl2a_radius: float
    a2a_radius: float
    pl2m_radius: float
    a2m_radius: float
    output_head: bool = False
    step_seconds: float = 0.1

    @property
    def window_steps(self) -> int:
        return self.num_agent_layers * self.time_span + self.num_t2m_steps + 1

    @staticmethod
    def parse(saved: Mapping[str, Any]) -> "Hyper":
        values = {}
        for field in fields(Hyper):
            value = saved.get(field.name, field.default)
            if field.name in ("time_span", "num_t2m_steps") and value is None:
                value = saved.get("num_historical_steps")
            if value is MISSING:
                raise InputError(f"the hyper-parameter {field.name} is missing")
            if field.type is bool:
                good, wanted = isinstance(value, bool), "true or false"
            elif field.type is int:
                good, wanted = type(value) is int and value > 0, "a whole number above 0"
            else:
                good, wanted = type(value) in (int, float) and 0 < value < math.inf, "a number above 0"
            if not good:
                raise InputError(f"the hyper-parameter {field.name} is {value!r}, not {wanted}")
            if field.name in ("input_dim", "output_dim") and value != 2:
                raise InputError(f"{field.name} is {value}, but trajd serves only two-dimensional models")
            values[field.name] = value
        if values["num_future_steps"] % values["num_recurrent_steps"]:
            raise InputError("num_future_steps is not a multiple of num_recurrent_steps")
        return Hyper(**values)


# The sizes of the authors' released checkpoint.
STANDARD = Hyper(
    hidden_dim=128,
    num_heads=8,
    head_dim=16,
    num_freq_bands=64,
    num_map_layers=1,
    num_agent_layers=2,
    num_dec_layers=2,
    num_modes=6,
    num_historical_steps=50,
    num_future_steps=60,
    num_recurrent_steps=3,
    time_span=10,
    num_t2m_steps=30,
    pl2pl_radius=150,
    pl2a_radius=50,
    a2a_radius=50,
    pl2m_radius=150,
    a2m_radius=150,
)


def tensor_shapes(hyper: Hyper) -> Shapes:
    """Every tensor of a model, less the copies of attn_prenorm_x_src that a checkpoint holds."""
    hidden, inner = hyper.hidden_dim, hyper.num_heads * hyper.head_dim
    shapes: Shapes = {}

    def table(name: str, rows: int, columns: int = hidden) -> None:
        shapes[f"{name}.weight"] = (rows, columns)

    def linear(name: str, outputs: int, inputs: int = hidden) -> None:
        shapes.update({f"{name}.weight": (outputs, inputs), f"{name}.bias": (outputs,)})

    def norm(name: str) -> None:
        shapes.update({f"{name}.weight": (hidden,), f"{name}.bias": (hidden,)})

    def mlp(name: str, inputs: int, outputs: int) -> None:
        linear(f"{name}.0", hidden, inputs)
        norm(f"{name}.1")
        linear(f"{name}.3", outputs)

    def fourier(name: str, values: int) -> None:
        if values:
            table(f"{name}.freqs", values, hyper.num_freq_bands)
        for value in range(values):
            mlp(f"{name}.mlps.{value}", 2 * hyper.num_freq_bands + 1, hidden)
        norm(f"{name}.to_out.0")
        linear(f"{name}.to_out.2", hidden)

    def attention(name: str, bipartite: bool, edges: bool = True) -> None:
        for part in ("to_q", "to_v", "to_s", *["to_v_r"] * edges):
            linear(f"{name}.{part}", inner)
        for part in ("to_k", *["to_k_r"] * edges):
            table(f"{name}.{part}", inner)
        linear(f"{name}.to_g", inner, inner + hidden)
        linear(f"{name}.to_out", hidden, inner)
        linear(f"{name}.ff_mlp.0", 4 * hidden)
        linear(f"{name}.ff_mlp.3", hidden, 4 * hidden)
        optional = ["attn_prenorm_x_dst"] * bipartite + ["attn_prenorm_r"] * edges
        for part in ("attn_prenorm_x_src", "attn_postnorm", "ff_prenorm", "ff_postnorm", *optional):
            norm(f"{name}.{part}")

    at = "encoder.map_encoder"
    for name, rows in (("type_pt", 17), ("side_pt", 3), ("type_pl", 4), ("int_pl", 3), ("type_pl2pl", 5)):
        table(f"{at}.{name}_emb", rows)
    for name, values in (("x_pt", 1), ("x_pl", 0), ("r_pt2pl", 3), ("r_pl2pl", 3)):
        fourier(f"{at}.{name}_emb", values)
    for layer in range(hyper.num_map_layers):
        for name in ("pt2pl", "pl2pl"):
            attention(f"{at}.{name}_layers.{layer}", bipartite=name == "pt2pl")

    at = "encoder.agent_encoder"
    table(f"{at}.type_a_emb", 10)
    for name, values in (("x_a", 4), ("r_t", 4), ("r_pl2a", 3), ("r_a2a", 3)):
        fourier(f"{at}.{name}_emb", values)
    for layer in range(hyper.num_agent_layers):
        for name in ("t", "pl2a", "a2a"):
            attention(f"{at}.{name}_attn_layers.{layer}", bipartite=name == "pl2a")

    table("decoder.mode_emb", hyper.num_modes)
    for name, values in (("r_t2m", 4), ("r_pl2m", 3), ("r_a2m", 3), ("y", 2 + hyper.output_head)):
        fourier(f"decoder.{name}_emb", values)
    shapes["decoder.traj_emb_h0"] = (1, hidden)
    for name in ("ih", "hh"):
        shapes[f"decoder.traj_emb.weight_{name}_l0"] = (3 * hidden, hidden)
        shapes[f"decoder.traj_emb.bias_{name}_l0"] = (3 * hidden,)
    future = hyper.num_future_steps
    for stage, steps in (("propose", future // hyper.num_recurrent_steps), ("refine", future)):
        for layer in range(hyper.num_dec_layers):
            for name in ("t2m", "pl2m", "a2m"):
                attention(f"decoder.{name}_{stage}_attn_layers.{layer}", bipartite=True)
        attention(f"decoder.m2m_{stage}_attn_layer", bipartite=False, edges=False)
        for name in ("loc", "scale"):
            mlp(f"decoder.to_{name}_{stage}_pos.mlp", hidden, 2 * steps)
        for name in ("loc", "conc") * hyper.output_head:
            mlp(f"decoder.to_{name}_{stage}_head.mlp", hidden, steps)
    mlp("decoder.to_pi.mlp", hidden, 1)
    return shapes


def checksum_of(metadata: Mapping[str, str], tensors: Mapping[str, Floats]) -> str:
    """Covers what forecasts depend on, whatever its order in the file. docs/models.md defines it."""
    digest = hashlib.blake2b(digest_size=32)
    for key in ("hyper_parameters", "step_seconds", "max_speed_mps"):
        digest.update(metadata.get(key, "").encode() + b"\0")
    for name in sorted(tensors):
        digest.update(name.encode() + b"\0" + tensors[name].tobytes())
    return f"blake2b-256:{digest.hexdigest()}"


def write_model(
    path: Path,
    hyper: Hyper,
    tensors: Mapping[str, Floats],
    name: str,
    notice: str = "",
    max_speed_mps: float | None = None,
    training: Mapping[str, Any] | None = None,
) -> None:
    """Writes the tensors that `hyper` calls for, after checking them. The same input gives the same bytes.

    `max_speed_mps` is the top speed that the model was trained for. The daemon warns about faster agents.
    `training` says what it was trained on.
    """
    kept = {}
    for key, shape in tensor_shapes(hyper).items():
        if key not in tensors:
            raise InputError(f"the tensor {key} is missing")
        if tensors[key].shape != shape:
            raise InputError(f"the tensor {key} has the shape {tensors[key].shape}; the hyper-parameters need {shape}")
        kept[key] = np.ascontiguousarray(tensors[key], dtype=np.float32)
        if not np.isfinite(kept[key]).all():
            raise InputError(f"the tensor {key} holds a value that is not finite")
    sizes = asdict(hyper)
    step_seconds = str(sizes.pop("step_seconds"))
    metadata = {**FORMAT, "hyper_parameters": json.dumps(sizes), "step_seconds": step_seconds, "name": name}
    if notice:
        metadata["notice"] = notice
    if training:
        metadata["training"] = json.dumps(training)
    if max_speed_mps is not None:
        if not 0 < max_speed_mps < math.inf:
            raise InputError(f"the top speed is {max_speed_mps}, not a number above 0")
        metadata["max_speed_mps"] = np.format_float_positional(float(max_speed_mps), trim="-")
    metadata["checksum"] = checksum_of(metadata, kept)
    # The library writes the metadata in a random order, which would change the model's hash from run to run.
    data = save(kept, metadata)
    header_end = 8 + int.from_bytes(data[:8], "little")
    header = json.dumps(json.loads(data[8:header_end]), sort_keys=True, separators=(",", ":")).encode()
    header += b" " * (-len(header) % 8)
    with replacing(path) as partial:
        partial.write_bytes(len(header).to_bytes(8, "little") + header + data[header_end:])


def read_metadata(path: Path) -> dict[str, str]:
    """Of a file that read_model accepts."""
    with safe_open(path, "numpy") as file:
        return dict(file.metadata() or {})


def read_model(path: Path) -> tuple[Hyper, dict[str, Floats]]:
    try:
        with path.open("rb"), safe_open(path, "numpy") as file:  # The first names the file in its errors.
            metadata = file.metadata() or {}
            tensors = {key: file.get_tensor(key) for key in file.keys()}  # noqa: SIM118 (it is not a dict)
    except SafetensorError as error:
        raise InputError(f"{path} is not a safetensors file: {error}") from error
    if any(metadata.get(key) != value for key, value in FORMAT.items()):
        raise InputError(f"{path} is not a trajd model of format version {FORMAT['format_version']}")
    if "checksum" in metadata and metadata["checksum"] != checksum_of(metadata, tensors):
        raise InputError(f"{path} does not match its checksum: it was damaged or changed after it was written")
    step = {"step_seconds": float(metadata["step_seconds"])} if "step_seconds" in metadata else {}
    return Hyper.parse(json.loads(metadata["hyper_parameters"]) | step), tensors
