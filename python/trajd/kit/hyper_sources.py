"""Finds a QCNet's hyper-parameters: in a checkpoint, in files and settings given apart, and in the tensors' shapes."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import fields
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.constructor import SafeConstructor
from ruamel.yaml.error import YAMLError
from ruamel.yaml.nodes import MappingNode

from trajd.data.files import InputError
from trajd.data.model_file import Hyper, Shapes
from trajd.data.torch_file import Opaque, opaque_class

KEYS = [field.name for field in fields(Hyper)]


class _InertConstructor(SafeConstructor):
    """Lightning's hparams.yaml has tags that name Python objects. They are not built."""

    def construct_opaque(self, node: Any) -> Opaque:
        opaque = opaque_class(str(node.tag).rpartition(":")[2])()
        opaque.update(self.construct_mapping(node) if isinstance(node, MappingNode) else {})
        return opaque


_InertConstructor.add_constructor(None, _InertConstructor.construct_opaque)


def _parse(text: bytes, what: object) -> object:
    with suppress(ValueError, RecursionError):
        return json.loads(text)
    yaml = YAML(typ="safe", pure=True)
    yaml.Constructor = _InertConstructor
    try:
        return yaml.load(text)
    except (YAMLError, ValueError, RecursionError) as error:
        mark, problem = getattr(error, "problem_mark", None), getattr(error, "problem", None)
        cause = f"line {mark.line + 1}: {problem}" if mark else str(error).partition("\n")[0]
        raise InputError(f"{what} is neither JSON nor YAML: {cause}") from error


def find_hyper(saved: object) -> dict[str, Any]:
    """The values under Hyper's names, however deep they are nested, as in model.init_args. The outermost count."""
    found: dict[str, Any] = {}
    level, seen = [saved], set()
    while level := [each for each in level if isinstance(each, Mapping) and id(each) not in seen]:
        seen |= set(map(id, level))
        mappings: list[Mapping[Any, Any]] = list({id(each): each for each in level}.values())
        for key in set(KEYS) - found.keys():
            values = [_plain(each[key]) for each in mappings if key in each]
            if any(repr(value) != repr(values[0]) and value != values[0] for value in values):
                values = [opaque_class(f"name with several values ({', '.join(map(repr, values))})")()]
            found |= {key: values[0]} if values else {}
        level = [value for each in mappings for value in each.values()]
    return found


def _plain(value: object) -> object:
    """OmegaConf wraps each value in a node."""
    return value.get("_val", value) if isinstance(value, Opaque) else value


def read_hyper(source: str) -> dict[str, Any]:
    """From KEY=VALUE, or from a JSON or YAML file. A path may have an = in it too, as Lightning's often do."""
    setting = re.fullmatch(r"\s*(\w+)\s*=(.*)", source)
    if setting and not Path(source).exists():
        if setting[1] not in KEYS:
            raise InputError(f"--hyper {source} is no file, and {setting[1]} is none of {', '.join(KEYS)}")
        if not setting[2].strip():
            raise InputError(f"--hyper {source} has no value")
        return {setting[1]: None if setting[2] == "None" else _parse(setting[2].encode(), f"--hyper {source}")}
    if found := find_hyper(_parse(Path(source).read_bytes(), source)):
        return found
    raise InputError(f"{source} holds none of QCNet's hyper-parameters, such as num_heads or a2a_radius")


def _from_shapes(shapes: Shapes) -> dict[str, Any]:
    def size(name: str, axis: int = 0) -> int:
        if len(shapes.get(f"{name}.weight", ())) != 2 or 0 in shapes[f"{name}.weight"]:
            raise InputError(f"the tensor {name}.weight is {'no matrix' if f'{name}.weight' in shapes else 'missing'}")
        return shapes[f"{name}.weight"][axis]

    def layers(name: str) -> int:
        return max(1, sum(bool(re.fullmatch(rf"{name}_layers\.\d+\.to_q\.weight", key)) for key in shapes))

    output_head = "decoder.to_loc_refine_head.mlp.3.weight" in shapes
    output_dim = max(1, size("decoder.y_emb.freqs") - output_head)
    return {
        "input_dim": size("encoder.map_encoder.x_pt_emb.freqs") + 1,
        "output_dim": output_dim,
        "output_head": output_head,
        "hidden_dim": size("decoder.mode_emb", 1),
        "num_modes": size("decoder.mode_emb"),
        "num_freq_bands": size("decoder.y_emb.freqs", 1),
        "num_map_layers": layers("encoder.map_encoder.pl2pl"),
        "num_agent_layers": layers("encoder.agent_encoder.t_attn"),
        "num_dec_layers": layers("decoder.t2m_propose_attn"),
        "num_future_steps": size("decoder.to_loc_refine_pos.mlp.3") // output_dim,
        "num_recurrent_steps": size("decoder.to_loc_refine_pos.mlp.3") // size("decoder.to_loc_propose_pos.mlp.3"),
        "heads_width": size("decoder.m2m_refine_attn_layer.to_q"),
    }


def complete_hyper(given: Mapping[str, Any], shapes: Shapes) -> Hyper:
    """Adds what the shapes decide. Nothing else is guessed, since a wrong radius gives wrong forecasts silently."""
    values = _from_shapes(shapes) | dict(given)
    for known, other in (("num_heads", "head_dim"), ("head_dim", "num_heads")):
        if type(values.get(known)) is int and values[known] > 0:
            if other not in values and values["heads_width"] % values[known]:
                raise InputError(f"{known} is {values[known]}, which does not divide {values['heads_width']} columns")
            values.setdefault(other, values["heads_width"] // values[known])
    spans = [values.get(key) for key in ("num_agent_layers", "time_span", "num_t2m_steps")]
    if all(type(each) is int for each in spans):  # Then it has no effect.
        values.setdefault(
            "num_historical_steps", values["num_agent_layers"] * values["time_span"] + values["num_t2m_steps"]
        )
    optional = {"step_seconds", "head_dim"}
    if None not in (values.get("time_span", 0), values.get("num_t2m_steps", 0)):
        optional.add("num_historical_steps")
    if missing := [key for key in KEYS if key not in values and key not in optional]:
        names = f"s {', '.join(missing)} are" if missing[1:] else f" {missing[0]} is"
        raise InputError(f"the hyper-parameter{names} missing; pass --hyper hparams.yaml, or --hyper KEY=VALUE")
    return Hyper.parse(values)
