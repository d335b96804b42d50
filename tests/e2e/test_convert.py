"""trajkit convert."""

import argparse
import enum
import json
import os
from collections import OrderedDict, defaultdict, deque
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors import safe_open
from safetensors.torch import save_file

from harness import FIXTURES, JUNCTION, ROOT, Daemon, as_expected, assert_exact, read_expected, stream, trajkit
from trajd.data.files import InputError
from trajd.data.model_file import read_model
from trajd.kit.convert import convert
from trajd.kit.formula import ODD
from trajd.qcnet.network import QCNet

pytestmark = pytest.mark.torch

WEIGHT = "decoder.mode_emb.weight"
RADII = [f"{name}_radius" for name in ("pl2pl", "pl2a", "a2a", "pl2m", "a2m")]
NOT_IN_SHAPES = {key: getattr(ODD, key) for key in ("num_heads", "time_span", "num_t2m_steps", *RADII)}
SETTINGS = [f"{key}={value}" for key, value in NOT_IN_SHAPES.items()]


class Split(enum.Enum):
    TRAIN = 1


class AttributeDict(dict):
    """As Lightning has."""


@pytest.fixture
def saved():
    """The odd model as Lightning saves it: with copies of the shared norms, and the trainer's own settings."""
    _, tensors = read_model(FIXTURES / "odd.safetensors")
    names = [line.split("\t")[0] for line in (ROOT / "tests/fixtures/tensors-odd.tsv").read_text().splitlines()]
    originals = {name: name if name in tensors else name.replace("_dst", "_src") for name in names}
    hyper = {key: value for key, value in asdict(ODD).items() if key != "step_seconds"}
    return {
        "epoch": 3,
        "state_dict": {name: torch.tensor(tensors[original]) for name, original in originals.items()},
        "hyper_parameters": {**hyper, "dataset": "argoverse_v2", "lr": 5e-4, "train_raw_dir": None},
    }


def converted(tmp_path, saved, *hyper, save=torch.save, prefix=None):
    save(saved, tmp_path / "in.ckpt")
    convert(tmp_path / "in.ckpt", tmp_path / "out", "name", "", None, None, [str(each) for each in hyper], prefix)
    return read_model(tmp_path / "out")


def assert_is_odd(model):
    (hyper, tensors), (_, expected) = model, read_model(FIXTURES / "odd.safetensors")
    assert replace(hyper, num_historical_steps=ODD.num_historical_steps) == ODD
    assert all(np.array_equal(tensor, expected[name]) for name, tensor in tensors.items())


def test_a_converted_checkpoint_gives_the_authors_numbers(tmp_path, saved, junction):
    torch.save(saved, tmp_path / "mine.ckpt")
    trajkit("convert", tmp_path / "mine.ckpt", "-o", tmp_path / "model", "--notice", "Mine.", "--max-speed", 32.5)
    assert safe_open(tmp_path / "model", "numpy").metadata()["max_speed_mps"] == "32.5"
    with Daemon(tmp_path / "model") as daemon, daemon.client() as client:
        assert (client.info.model.name, client.info.model.notice) == ("mine", "Mine.")
        expected = read_expected(JUNCTION / "expected-odd.safetensors")[49]
        assert_exact(as_expected(stream(daemon, junction, [49])[49]), expected)


def test_another_step_reaches_the_daemon(tmp_path, saved):
    torch.save(saved, tmp_path / "in.ckpt")
    convert(tmp_path / "in.ckpt", tmp_path / "model", "name", "", 0.5)
    with Daemon(tmp_path / "model") as daemon, daemon.client() as client:
        assert client.info.model.step_ns == 500_000_000


def test_other_ways_of_saving(tmp_path, saved):
    expected = saved["state_dict"][WEIGHT].bfloat16().float().numpy()
    saved["state_dict"] = {f"_orig_mod.{name}": each.bfloat16() for name, each in saved["state_dict"].items()}
    saved["hyper_parameters"]["time_span"] = None
    hyper, tensors = converted(tmp_path, saved)
    assert hyper.time_span == 50 and np.array_equal(tensors[WEIGHT], expected)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda saved: saved["state_dict"].pop(WEIGHT), f"{WEIGHT} is missing"),
        (lambda saved: saved["state_dict"][WEIGHT].fill_(np.nan), f"{WEIGHT} holds a value that is not finite"),
        (lambda saved: saved["hyper_parameters"].update(num_modes=4), rf"{WEIGHT} has the shape \(3, 48\)"),
        (lambda saved: saved["hyper_parameters"].update(num_agent_layers=2), r"layers\.2\..* is no part of"),
        (lambda saved: saved["hyper_parameters"].update(input_dim=3), "only two-dimensional"),
        (lambda saved: saved["hyper_parameters"].pop("a2a_radius"), "a2a_radius is missing"),
        (lambda saved: saved.pop("hyper_parameters"), "num_heads, time_span, .* a2m_radius are missing; pass --hyper"),
        (
            lambda saved: saved["hyper_parameters"].update(a2a_radius=Path("x")),
            "a2a_radius is a pathlib.*, not a number",
        ),
        (lambda saved: saved["state_dict"].update({WEIGHT: torch.ones(3, 48, dtype=torch.int8)}), "has the type char"),
        (lambda saved: saved["state_dict"].clear(), "holds no QCNet"),
        (
            lambda saved: saved.update(ema=dict(saved["state_dict"]), net=saved.pop("state_dict")),
            "--prefix: 'ema.', 'net.'",
        ),
    ],
)
def test_a_wrong_checkpoint_is_refused(tmp_path, saved, change, words):
    change(saved)
    with pytest.raises(InputError, match=words):
        converted(tmp_path, saved)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("options", [{}, {"pickle_protocol": 5}, {"_use_new_zipfile_serialization": False}])
def test_unused_values_of_any_type_are_ignored_and_run_no_code(tmp_path, saved, options):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    unused = [MakesAFolder(), Path("data"), np.arange(3), np.float32(1), Split.TRAIN, {Split.TRAIN}, deque([1]), print]
    unused += [defaultdict(list, a=[1]), torch.float16, torch.device("cpu"), torch.nn.ReLU(), torch.arange(3), b"\xff"]
    hyper = AttributeDict(saved["hyper_parameters"], **{f"unused_{place}": each for place, each in enumerate(unused)})
    hyper["itself"] = hyper
    saved |= {"hyper_parameters": hyper, "callbacks": {Split: MakesAFolder()}}
    assert_is_odd(converted(tmp_path, saved, save=lambda *arguments: torch.save(*arguments, **options)))
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize("prefix", ["", "module.", "_orig_mod.", "model.module._orig_mod."])
@pytest.mark.parametrize("save", [torch.save, save_file])
def test_bare_weights_need_only_what_their_shapes_do_not_say(tmp_path, saved, save, prefix, capsys):
    weights = OrderedDict((prefix + name, each) for name, each in saved["state_dict"].items())
    assert_is_odd(converted(tmp_path, weights, *SETTINGS, save=save))
    assert not capsys.readouterr().err


def test_other_layouts(tmp_path, saved):
    weights, arguments = saved["state_dict"], argparse.Namespace(**saved["hyper_parameters"])
    weights[WEIGHT] = torch.cat([weights[WEIGHT]] * 2).T.contiguous().T[3:]  # a view with an offset and strides
    assert_is_odd(converted(tmp_path, {"model_state_dict": weights, "args": arguments}))
    zeros = {name: 0 * each for name, each in weights.items()}
    assert_is_odd(converted(tmp_path, {"model": zeros, "ema": weights}, *SETTINGS, prefix="ema"))
    assert_is_odd(converted(tmp_path, QCNet.load(FIXTURES / "odd.safetensors")))
    copies = {name.replace("x_src", "x_dst"): each for name, each in weights.items() if "m2m" in name}
    assert_is_odd(converted(tmp_path, weights | copies, *SETTINGS))
    assert_is_odd(
        converted(tmp_path, {name: weights[name] for name in weights if "m2m" not in name} | copies, *SETTINGS)
    )


def test_a_model_file_keeps_its_step_and_notice(tmp_path):
    convert(FIXTURES / "odd.safetensors", tmp_path / "first", "name", "Mine.", 0.5, 30)
    convert(tmp_path / "first", tmp_path / "second", "name", "", None)
    assert (tmp_path / "second").read_bytes() == (tmp_path / "first").read_bytes()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_hyper_parameters_in_a_file(tmp_path, saved, encoding):
    lines = [setting.replace("=", ": ") for setting in SETTINGS]
    tagged = [f"root: !!python/object/apply:os.mkdir [{tmp_path / 'made'}]", "loss: !!python/name:torch.abs ''"]
    for text in (
        json.dumps({**NOT_IN_SHAPES, "lr": float("nan")}, indent="\t"),
        "\r\n".join([*tagged, "betas: !!python/tuple [0.9, 0.99]", *lines]),
        "\n    ".join(["model:\n  init_args: !!python/object:argparse.Namespace", *lines]),
    ):
        (tmp_path / "lr=0.1.yaml").write_text(text, encoding)
        assert_is_odd(converted(tmp_path, saved["state_dict"], tmp_path / "lr=0.1.yaml"))
    assert not (tmp_path / "made").exists()


def test_the_last_source_of_a_hyper_parameter_wins(tmp_path, saved):
    torch.save(saved, tmp_path / "in.ckpt")
    (tmp_path / "hparams.yaml").write_text("a2a_radius: 11\npl2a_radius: 12")
    sources = ("--hyper", tmp_path / "hparams.yaml", "--hyper", "a2a_radius=13", "--hyper", "time_span=null")
    trajkit("convert", tmp_path / "in.ckpt", "-o", tmp_path / "out", *sources)
    assert read_model(tmp_path / "out")[0] == replace(ODD, a2a_radius=13, pl2a_radius=12, time_span=50)


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("num_head=3", "num_head is none of"),
        ("num_heads=", "has no value"),
        ("num_heads=many", "num_heads is 'many', not a whole number"),
        ("num_heads=7", "does not divide"),
        ("a: [1\nb: 2", "neither JSON nor YAML: line 2"),
        ("lr: 0.1\n", "none of QCNet's hyper-parameters"),
        ("a: {num_heads: 3}\nb: {num_heads: 5}", r"num_heads is a name with several values \(3, 5\)"),
    ],
)
def test_wrong_hyper_parameters_are_refused(tmp_path, saved, source, words):
    (tmp_path / "file").write_text(source)
    with pytest.raises(InputError, match=words):
        converted(tmp_path, saved["state_dict"], *SETTINGS, tmp_path / "file" if "\n" in source else source)


@pytest.mark.parametrize("half", ["float16", "bfloat16"])
@pytest.mark.parametrize(("widened", "save"), [(False, torch.save), (False, save_file), (True, torch.save)])
def test_half_precision_is_told(tmp_path, saved, half, widened, save, capsys):
    halves = {name: each.to(getattr(torch, half)) for name, each in saved["state_dict"].items()}
    weights = {name: each.float() if widened else each for name, each in halves.items()}
    _, tensors = converted(tmp_path, weights, *SETTINGS, save=save)
    assert np.array_equal(tensors[WEIGHT], halves[WEIGHT].float().numpy())
    (said,) = capsys.readouterr().err.splitlines()
    assert f"in half precision ({half})" in said and ("widened" in said) == widened


@pytest.mark.parametrize(("kept", "words"), [(0, "cut short"), (100_000, "cut short"), (None, "web page")])
def test_a_download_that_went_wrong(tmp_path, saved, kept, words):
    path = tmp_path / "in.ckpt"
    torch.save(saved, path)
    path.write_bytes(b"<!DOCTYPE html>" if kept is None else path.read_bytes()[:kept])
    with pytest.raises(InputError, match=words):
        convert(path, tmp_path / "out", "name", "", 0.1)
