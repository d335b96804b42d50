"""The recipe of the starter model."""

import pickle
from collections import defaultdict
from pathlib import Path

import numpy as np
import torch
from tqdm import tqdm

from trajd.data.files import InputError, replacing
from trajd.data.metrics import constant_velocity, fan, score
from trajd.data.model_file import write_model
from trajd.geometry import rotate
from trajd.qcnet.tuning import keep_freed_memory
from trajd.simulator.motion import FUTURE_POINTS, FUTURE_STRIDE, STEP_S
from trajd.simulator.simulation import simulate
from trajd.starter.batches import make_batch
from trajd.starter.loss import batch_loss
from trajd.starter.network import STARTER, TrainingNetwork
from trajd.training.soap import Soap

NOTICE = "A starter model, trained only on simulated traffic: not for driving."
MAX_SPEED_MPS = 25  # the top speed of the simulated traffic
CHECKPOINT_VERSION = 1
ROUND_STEPS = 80  # a round simulates new scenes, trains on them, and saves a checkpoint
_VISITS = 5  # batches that each scene takes part in
_SCENES_A_BATCH, _AGENTS_A_SCENE = 2, 44
_NO_MAP_CHANCE = 0.07
_PEAK_RATE = 3e-3
_TRAINING, _VALIDATION = 0, 1  # random streams


def train(output: Path, checkpoint: Path, seed: int, steps: int) -> TrainingNetwork:
    """Carries on from `checkpoint` if it exists, and gives the model that an unbroken run would."""
    torch.manual_seed(seed)
    torch.set_flush_denormal(True)
    torch.set_num_threads(1)  # More threads are no faster here, and would change the result.
    keep_freed_memory()
    model = TrainingNetwork()
    optimiser = Soap(model.parameters())
    recipe = {"version": CHECKPOINT_VERSION, "seed": seed, "steps": steps}
    if checkpoint.exists():
        _resume(checkpoint, recipe, model, optimiser)
    with tqdm(total=steps, initial=optimiser.state["steps"], unit="step", desc="training", disable=None) as bar:
        for first in range(optimiser.state["steps"], steps, ROUND_STEPS):
            rng = np.random.default_rng([seed, _TRAINING, first])
            count = min(ROUND_STEPS, steps - first)
            scenes = [simulate(rng) for _ in range(-(-count * _SCENES_A_BATCH // _VISITS))]
            drawn = np.concatenate([rng.permutation(len(scenes)) for _ in range(_VISITS)])
            losses = []
            for step, chosen in enumerate(np.split(drawn[: count * _SCENES_A_BATCH], count), start=first):
                batch = make_batch(STARTER, [scenes[each] for each in chosen], _AGENTS_A_SCENE, _NO_MAP_CHANCE, rng)
                if len(batch.futures):
                    loss = batch_loss(model(batch.graph), batch, step / steps)
                    torch.autograd.backward(loss)
                    losses.append(loss.item())
                optimiser.step(_rate(step, steps), longest_gradient=10.0)
                bar.update()
            bar.set_postfix(loss=f"{np.mean(losses):.2f}")
            with replacing(checkpoint) as partial:
                # "student" is the key under which every version has saved the network.
                torch.save({"recipe": recipe, "student": model.state_dict(), "optimiser": optimiser.state}, partial)
    write_model(output, STARTER, model.export(), "starter", NOTICE, MAX_SPEED_MPS)
    return model


def _rate(step: int, steps: int) -> float:
    return _PEAK_RATE * min((step + 1) / 60, 1.0, (1 - step / steps) / 0.7 + 0.005)


def _resume(checkpoint: Path, recipe: dict[str, int], model: TrainingNetwork, optimiser: Soap) -> None:
    try:
        saved = torch.load(checkpoint, weights_only=True)
        if saved["recipe"] != recipe:
            raise InputError(
                f"{checkpoint} is from a run with {saved['recipe']}, not {recipe}; delete it to start anew"
            )
        model.load_state_dict(saved["student"])
        optimiser.state = saved["optimiser"]
    except (EOFError, LookupError, RuntimeError, TypeError, pickle.UnpicklingError) as error:
        raise InputError(f"{checkpoint} is not a checkpoint of trajkit train; delete it to start anew") from error


def validate(model: TrainingNetwork, scenes: int) -> dict[str, dict[str, float]]:
    """Mean scores on simulated scenes that no seed trains on."""
    times_s = np.arange(1, FUTURE_POINTS + 1) * FUTURE_STRIDE * STEP_S
    scores: dict[str, list[dict[str, float]]] = defaultdict(list)
    for scene in range(scenes):
        simulation = simulate(np.random.default_rng([0, _VALIDATION, scene]))
        for name, no_map_chance in (("model", 0.0), ("model, map withheld", 1.0)):
            batch = make_batch(STARTER, [simulation], _AGENTS_A_SCENE, no_map_chance, np.random.default_rng(scene))
            with torch.inference_mode():
                modes = model.network(batch.graph)
            points, truths = (
                modes.position[:, :, FUTURE_STRIDE - 1 :: FUTURE_STRIDE].numpy(),
                batch.futures[:, 0].numpy(),
            )
            scores[name] += map(score, points, modes.logit.softmax(dim=-1).numpy(), truths)
        for velocity, truth in zip(
            rotate(batch.tracks.velocity[:, -1], -batch.tracks.heading[:, -1]), truths, strict=True
        ):
            scores["constant velocity"].append(score(constant_velocity(velocity, times_s), np.ones(1), truth))
            scores["fan"].append(score(fan(velocity, 0.0, times_s), np.ones(6), truth))
    return {name: {key: float(np.mean([row[key] for row in rows])) for key in rows[0]} for name, rows in scores.items()}
