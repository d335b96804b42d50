"""trajkit train --data, for a few steps."""

import hashlib
import json
import os
import re
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

from harness import BUILD, FIXTURES, JUNCTION, ROOT, STARTER, Daemon, assert_refused, run, stream
from train_memory import write_traffic
from trajd.data.files import InputError
from trajd.data.model_file import read_metadata, read_model, write_model
from trajd.qcnet.network import QCNet
from trajd.training.options import TrainingOptions
from trajd.training.train import train
from trajd.training.trainer import Trainer
from trajd.training.weights import has_forgetful_gru

pytestmark = pytest.mark.torch


@pytest.fixture
def options(tmp_path):
    """Both drives have the same cars, since a few steps can learn those and not traffic at large."""
    return TrainingOptions(
        data=[write_traffic(tmp_path / "monday.rec", 4, 8)],
        validation=[write_traffic(tmp_path / "tuesday.rec", 4, 7.9)],
        output=tmp_path / "ours.safetensors",
        checkpoint=tmp_path / "resume",
        every=2,
        step_agents=8,
        steps=4,
    )


def errors_of(path):
    return json.loads(read_metadata(path)["training"])["validation"]


def test_the_commands_of_the_manual_end_with_the_daemon_serving_a_new_model(tmp_path):
    (tmp_path / "config").symlink_to(STARTER.parent)
    write_traffic(tmp_path / "stack.rec", 3, 8)
    write_traffic(tmp_path / "tuesday.rec", 3, 7.9)
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / "docs/training.md").read_text(), re.DOTALL)
    script = f"""trap 'kill $(jobs -p); wait' EXIT
        {"".join(blocks).replace("--minutes 10", "--steps 25 --step-agents 12 --every 2 --validation tuesday.rec")}
        for _ in $(seq 600); do trajctl status --connect unix:trajd.sock --json > status; grep -qw mine status && break
        sleep 0.1; done"""
    path = os.pathsep.join([str(Path(sys.executable).parent), str(BUILD / "bin"), os.environ["PATH"]])
    run("bash", "-ec", script, cwd=tmp_path, env=os.environ | {"PATH": path, "TRAJD_BUILD": str(BUILD)})
    trained = (tmp_path / "mine.safetensors").read_bytes()
    assert trained != STARTER.read_bytes() and hashlib.sha256(trained).hexdigest() in (tmp_path / "status").read_text()


def test_fine_tuning_helps_and_the_file_says_what_it_learned_from(tmp_path, options, junction):
    report = train(replace(options, parent=STARTER, steps=25, step_agents=16, notice="For the yard."))
    with Daemon(options.output) as daemon:
        with daemon.client() as client:
            model = client.info.model
        paths = stream(daemon, junction, [49])[49].position
    assert model.name == "ours" and model.notice.startswith("For the yard. Fine-tuned on 16 futures of 1 drive.")
    assert read_metadata(STARTER)["notice"] in model.notice
    before = float(report.split("before: likeliest mode ")[1].split()[0])
    assert errors_of(options.output)["likeliest_mode_m"] < before
    assert np.median(np.abs(np.diff(paths, n=3, axis=2))) < 1e-3
    assert has_forgetful_gru(QCNet.load(options.output)) == has_forgetful_gru(QCNet.load(STARTER))

    metadata = read_metadata(options.output)
    training = json.loads(metadata["training"])
    assert (training["names"], training["frames"], training["steps"]) == (["monday.rec"], 4, 25)
    assert training["parent"]["name"] == "starter" and str(tmp_path) not in json.dumps(metadata)
    assert metadata["max_speed_mps"] == read_metadata(STARTER)["max_speed_mps"]


def test_a_model_that_got_worse_is_not_kept(options):
    assert "is a copy of it" in train(replace(options, parent=STARTER, rate=0.5, steps=2))
    assert options.output.read_bytes() == STARTER.read_bytes()


def test_any_model_learns_from_a_scenario(tmp_path, options):
    """It predicts headings, has a GRU with memory, and takes steps of 0.2 s."""
    held_out = write_traffic(tmp_path / "other.rec", 4, 8, seed=1)
    hyper, tensors = read_model(FIXTURES / "odd.safetensors")
    write_model(tmp_path / "slow", replace(hyper, step_seconds=0.2), tensors, "slow")
    train(replace(options, data=[JUNCTION], validation=[held_out], parent=tmp_path / "slow", steps=3))
    trained_hyper, trained = read_model(options.output)
    assert trained_hyper.step_seconds == 0.2 and "non-commercial" in read_metadata(options.output)["notice"]
    for name in ("to_loc_propose_head.mlp.3.weight", "to_conc_refine_head.mlp.3.weight", "traj_emb.weight_hh_l0"):
        assert (trained[f"decoder.{name}"] != tensors[f"decoder.{name}"]).any()


def test_an_interrupted_run_ends_as_an_unbroken_one(tmp_path, options, monkeypatch):
    train(replace(options, checkpoint=tmp_path / "unbroken"))
    unbroken, step, rates = options.output.read_bytes(), Trainer.step, []
    assert 4 <= float(read_metadata(options.output)["max_speed_mps"]) <= 10
    options.output.unlink()

    def interrupt_once(self, samples, rate, slack):
        rates.extend([rate] * (rate > 0))
        if rate and len(rates) == 4:
            raise KeyboardInterrupt
        return step(self, samples, rate, slack)

    monkeypatch.setattr(Trainer, "step", interrupt_once)
    monkeypatch.setattr("trajd.training.run._SAVE_EVERY_S", 0)
    with pytest.raises(KeyboardInterrupt):
        train(options)
    train(options)
    assert len(rates) == 5 and options.output.read_bytes() == unbroken

    saved = options.checkpoint.read_bytes()
    for change, words in (({"seed": 1}, "seed 0, not 1"), ({"every": 3}, "other data")):
        with pytest.raises(InputError, match=words):
            train(replace(options, **change))
    assert options.checkpoint.read_bytes() == saved


def test_minutes_end_a_run(options):
    assert "Wrote" in train(replace(options, steps=10**9, minutes=0.01))


@pytest.mark.parametrize("content", [None, b"", b"notes", b"PK\3\4 cut short"])
def test_another_file_is_never_overwritten(options, content):
    if content is None:
        torch.save({"recipe": {"version": 1, "seed": 0, "steps": 4}, "student": {}}, options.checkpoint)
    else:
        options.checkpoint.write_bytes(content)
    before = options.checkpoint.read_bytes()
    with pytest.raises(InputError, match="version 1" if content is None else "not a checkpoint"):
        train(options)
    with pytest.raises(InputError, match="also an input or the checkpoint"):
        train(replace(options, output=options.checkpoint))
    assert options.checkpoint.read_bytes() == before and not options.output.exists()


def test_options_that_cannot_work_are_refused(tmp_path, options):
    assert_refused(["train", "--from", STARTER, "-o", tmp_path / "model"], "--from needs --data")
    for change, words in (
        ({"device": "cuda:99"}, "cannot train on cuda:99"),
        ({"validation": options.data}, "none is left to train on"),
        ({"output": tmp_path / "no/model"}, "there is no folder"),
    ):
        with pytest.raises(InputError, match=words):
            train(replace(options, **change))
