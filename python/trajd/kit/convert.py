"""From a QCNet's weights to a model file: a Lightning checkpoint, a bare state dict, or a safetensors file."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import safetensors

from trajd.arrays import Floats
from trajd.data.files import InputError, note
from trajd.data.model_file import Hyper, read_model, tensor_shapes, write_model
from trajd.data.torch_file import StoredTensor, read_torch_file
from trajd.kit.hyper_sources import complete_hyper, find_hyper, read_hyper

_ANCHOR = "encoder.agent_encoder.type_a_emb.weight"  # What stands before this name is the model's prefix.
# Levels that torch.compile, DistributedDataParallel, FSDP and a pickled module put into the names.
_WRAPPERS = {"_orig_mod", "module", "_fsdp_wrapped_module", "_checkpoint_wrapped_module", "_modules", "_parameters"}
_SAFETENSORS_TYPES = {"F64": "float64", "F32": "float32", "F16": "float16", "BF16": "bfloat16"}


def convert(
    checkpoint: Path,
    output: Path,
    name: str,
    notice: str,
    step_seconds: float | None,
    max_speed_mps: float | None = None,
    hyper_sources: Sequence[str] = (),
    prefix: str | None = None,
) -> Hyper:
    """Each of `hyper_sources` is a file or KEY=VALUE, and overrides the checkpoint and the sources before it."""
    apart = {key: value for source in hyper_sources for key, value in read_hyper(source).items()}
    if step_seconds is not None:
        apart["step_seconds"] = step_seconds
    saved, own_hyper, metadata = _load(checkpoint)
    try:
        stored = _weights(saved, prefix)
        hyper = complete_hyper(own_hyper | apart, {key: tensor.shape for key, tensor in stored.items()})
        tensors = _read_tensors(stored, hyper)
        if max_speed_mps is None and "max_speed_mps" in metadata:
            max_speed_mps = float(metadata["max_speed_mps"])
        write_model(output, hyper, tensors, name, notice or metadata.get("notice", ""), max_speed_mps)
    except InputError as error:
        raise InputError(f"cannot convert {checkpoint}: {error}") from error
    _note_half_precision(stored, tensors)
    return hyper


def _load(checkpoint: Path) -> tuple[object, dict[str, Any], dict[str, str]]:
    """What the file holds, its own hyper-parameters, and its metadata if it is a model file already."""
    data = checkpoint.read_bytes()
    is_safetensors = data[8:9] == b"{" and data[4:8] == bytes(4)
    if not is_safetensors and data.lstrip().startswith(b"<"):
        raise InputError(f"{checkpoint} is a web page, not a checkpoint: its download went wrong")
    if data.startswith(b"version https://git-lfs"):
        raise InputError(f"{checkpoint} is a pointer of Git LFS, not a checkpoint: run git lfs pull")
    try:
        if is_safetensors:
            return _load_safetensors(checkpoint, data)
        saved = read_torch_file(data)
    except InputError:
        raise
    except Exception as error:  # A damaged file can raise nearly any kind.
        raise InputError(f"{checkpoint} is not a PyTorch checkpoint or a safetensors file, or is cut short") from error
    own = find_hyper(saved.get("hyper_parameters", saved) if isinstance(saved, Mapping) else None)
    return saved, {key: value for key, value in own.items() if key != "step_seconds"}, {}


def _load_safetensors(path: Path, data: bytes) -> tuple[object, dict[str, Any], dict[str, str]]:
    tensors = {
        key: StoredTensor(
            _SAFETENSORS_TYPES.get(each["dtype"], each["dtype"]), tuple(each["shape"]), partial(bytes, each["data"])
        )
        for key, each in safetensors.deserialize(data)  # type: ignore[no-untyped-call]
    }
    with safetensors.safe_open(path, "numpy") as file:
        metadata = file.metadata() or {}
    if metadata.get("format") == "trajd-model" and all(each.dtype == "float32" for each in tensors.values()):
        return tensors, dict(vars(read_model(path)[0])), metadata
    step = {"step_seconds": float(metadata["step_seconds"])} if "step_seconds" in metadata else {}
    return tensors, find_hyper(json.loads(metadata.get("hyper_parameters", "{}"))) | step, {}


def _named_tensors(saved: object) -> Iterator[tuple[str, StoredTensor]]:
    """Every tensor under nested dictionaries, named by the keys on the way to it."""
    waiting: list[tuple[list[str], object]] = [([], saved)]
    seen = set()
    while waiting:
        parts, value = waiting.pop()
        if isinstance(value, StoredTensor):
            yield ".".join(part for part in parts if part not in _WRAPPERS), value
        elif isinstance(value, dict) and id(value) not in seen:
            seen.add(id(value))
            waiting += [(parts + key.split("."), each) for key, each in reversed(value.items()) if isinstance(key, str)]


def _weights(saved: object, prefix: str | None) -> dict[str, StoredTensor]:
    """The tensors of the one QCNet in the file, under the authors' names."""
    named = dict(_named_tensors(saved))
    found = [key.removesuffix(_ANCHOR) for key in named if key.endswith(_ANCHOR)]
    if not found:
        raise InputError(f"it holds no QCNet: none of its {len(named)} tensors is named {_ANCHOR}")
    if prefix is None:  # Lightning's own place for the weights comes before any other copy.
        chosen = [each for each in found if each in ("", "state_dict.")] or found
        chosen = [each for each in chosen if each.startswith("state_dict.")] or chosen
    else:
        chosen = [each for each in found if each.rstrip(".") == prefix.rstrip(".")]
    if len(chosen) != 1:
        raise InputError(f"choose one of its QCNets with --prefix: {', '.join(map(repr, found))}")
    if len(found) > 1 and prefix is None:
        note(f"took the weights under {chosen[0]!r}; --prefix chooses among {', '.join(map(repr, found))}")
    pattern = re.compile(rf"{re.escape(chosen[0])}((?:en|de)coder\..*)")
    return {match[1]: tensor for key, tensor in named.items() if (match := pattern.fullmatch(key))}


def _read_tensors(stored: Mapping[str, StoredTensor], hyper: Hyper) -> dict[str, Floats]:
    known, tensors = tensor_shapes(hyper), {}
    for key, tensor in stored.items():
        if not tensor.is_float:
            raise InputError(f"the tensor {key} has the type {tensor.dtype}, and not one of floating point")
        try:
            tensors[key] = tensor.to_float32()
        except Exception as error:  # as in _load
            raise InputError(f"the tensor {key} is damaged or cut short") from error
    for key in sorted(tensors.keys() - known.keys()):
        copy = tensors.pop(key)
        original = key.replace("attn_prenorm_x_dst", "attn_prenorm_x_src")
        # safetensors.torch.save_model keeps only one name of a shared tensor, and that is the copy's.
        if original not in known or not np.array_equal(copy, tensors.setdefault(original, copy), equal_nan=True):
            raise InputError(f"the tensor {key} is no part of a QCNet with these hyper-parameters")
    return tensors


def _half_type(tensor: Floats) -> str | None:
    """The half-precision type that holds each of a float32 tensor's values exactly."""
    if not (tensor.view(np.uint32) & 0xFFFF).any():
        return "bfloat16"
    with np.errstate(over="ignore"):
        return "float16" if np.array_equal(tensor.astype(np.float16), tensor) else None


def _note_half_precision(stored: Mapping[str, StoredTensor], tensors: Mapping[str, Floats]) -> None:
    kinds: Counter[str] = Counter()
    for key, tensor in tensors.items():
        if key in stored and stored[key].dtype in ("float16", "bfloat16"):
            kinds[f"are stored in half precision ({stored[key].dtype})"] += 1
        # Zeros and ones, as a norm starts with, fit any type.
        elif (half := _half_type(tensor)) and len(np.unique(tensor)) > 8:
            kinds[f"were once stored in half precision ({half}), and widened again"] += 1
    for kind, count in kinds.items():
        note(
            f"{count} of the {len(tensors)} tensors {kind}, so forecasts will differ from those of the full weights; "
            "convert those if you have them"
        )
