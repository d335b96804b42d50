"""The recipe of the starter model."""

import multiprocessing
import os
import signal
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset
from tqdm import tqdm

from trajd.data.metrics import constant_velocity, fan, score
from trajd.data.model_file import write_model
from trajd.qcnet.tuning import keep_freed_memory
from trajd.simulator.motion import FUTURE_STEPS, STEP_S
from trajd.simulator.simulation import Site, simulate
from trajd.starter.batches import Batch, make_batch
from trajd.starter.loss import batch_loss
from trajd.starter.network import STARTER, TrainingNetwork
from trajd.training.checkpoint import Checkpoint
from trajd.training.soap import Soap

NOTICE = "A starter model, trained only on simulated traffic: not for driving."
MAX_SPEED_MPS = 40  # the simulated traffic is seldom faster
CHECKPOINT_VERSION = "starter 2"
SAVE_STEPS = 80
SITES_A_STEP, AGENTS_A_SITE = 4, 56
_STEPS_A_SITE = 14  # how many sites are simulated, for a run's length
_SHARDS, _THREADS = 2, 2  # On a CPU a batch is split, so that its parts stay in the cache and run side by side.
_NO_MAP_CHANCE = 0.22
_SURPRISES_FROM = 0.3  # of the run
_PEAK_RATE = 2.5e-3
_SITES, _VALIDATION, _BATCHES = 0, 1, 2  # random streams


@dataclass(frozen=True, eq=False)
class _Steps(Dataset[list[Batch]]):
    """Each step's batch, in shards. It depends on the seed and the step alone."""

    sites: Sequence[Site]
    seed: int
    steps: int
    shards: int

    def __getitem__(self, step: int) -> list[Batch]:
        rng = np.random.default_rng([self.seed, _BATCHES, step])
        drawn = np.split(rng.integers(len(self.sites), size=SITES_A_STEP), self.shards)
        # Real drivers are less predictable than SUMO's. But lanes and queues are learned faster without that noise.
        surprises = step >= _SURPRISES_FROM * self.steps
        parts = ([self.sites[each] for each in part] for part in drawn)
        return [make_batch(STARTER, part, AGENTS_A_SITE, _has_maps(part, rng), surprises, rng) for part in parts]


def _has_maps(sites: Sequence[Site], rng: np.random.Generator) -> list[bool]:
    """Rings keep theirs, since nobody could follow one without it."""
    return [rng.random() >= _NO_MAP_CHANCE or site.kind in ("roundabout", "circuit") for site in sites]


def train(output: Path, checkpoint_path: Path, seed: int, steps: int, device: torch.device) -> TrainingNetwork:
    """Carries on from the checkpoint if it exists. On a CPU that gives the model that an unbroken run would."""
    checkpoint = Checkpoint(checkpoint_path, {"version": CHECKPOINT_VERSION, "seed": seed, "steps": steps})
    sites = simulate_sites(seed, _SITES, -(-steps // _STEPS_A_SITE))
    torch.manual_seed(seed)
    torch.set_num_threads(1)
    keep_freed_memory()
    model = TrainingNetwork().to(device)
    optimiser = Soap(model.parameters())
    if saved := checkpoint.load():
        model.load_state_dict(saved["network"])
        optimiser.state = saved["optimiser"]
    left = range(optimiser.state["steps"], steps)
    on_cpu = device.type == "cpu"
    dataset = _Steps(sites, seed, steps, _SHARDS if on_cpu else 1)
    loader = DataLoader(dataset, None, sampler=left, num_workers=1 if on_cpu else 3, multiprocessing_context="fork")
    bar = tqdm(zip(left, loader, strict=True), "training", steps, initial=left.start, unit="step", disable=None)
    with ThreadPoolExecutor(_THREADS, initializer=_prepare_thread) as threads:
        for step, shards in bar:
            loss = _differentiate(model, [each.to(device) for each in shards], step / steps, threads)
            optimiser.step(_rate(step, steps), longest_gradient=10.0)
            if (step + 1) % SAVE_STEPS == 0 or step + 1 == steps:
                bar.set_postfix(loss=f"{loss:.2f}")
                checkpoint.save({"network": model.state_dict(), "optimiser": optimiser.state})
    write_model(output, STARTER, model.export(), "starter", NOTICE, MAX_SPEED_MPS)
    return model.cpu().eval()


def simulate_sites(seed: int, stream: int, count: int) -> list[Site]:
    generators = (np.random.default_rng([seed, stream, number]) for number in range(count))
    workers = min(len(os.sched_getaffinity(0)), max(count, 1))
    pool = ProcessPoolExecutor(workers, multiprocessing.get_context("fork"), _prepare_worker)
    try:
        return list(tqdm(pool.map(simulate, generators), "simulating", count, unit="site", disable=None))
    finally:
        pool.shutdown(cancel_futures=True)


def _prepare_worker() -> None:
    """Ctrl-C is for the command, which lets each worker finish its site. Its handlers must not run here."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)


def _prepare_thread() -> None:
    torch.set_flush_denormal(True)
    torch.set_num_threads(1)


def _differentiate(model: TrainingNetwork, shards: list[Batch], progress: float, threads: ThreadPoolExecutor) -> Tensor:
    """Sets the parameters' gradients, and returns the loss. Shards are summed in order, whichever ends first."""
    parameters = [each for each in model.parameters() if each.requires_grad]
    agents = sum(len(shard.future) for shard in shards)

    def of_shard(shard: Batch) -> Sequence[Tensor]:
        loss = batch_loss(model(shard.graph), shard, progress) * (len(shard.future) / agents)
        return [loss.detach(), *torch.autograd.grad(loss, parameters, materialize_grads=True)]

    found = list(threads.map(of_shard, [shard for shard in shards if len(shard.future)]))
    sums: list[Tensor] = [sum(each[1:], each[0]) for each in zip(*found, strict=True)]
    loss, *gradients = sums or [torch.zeros(())]
    for parameter, gradient in zip(parameters, gradients, strict=False):
        parameter.grad = gradient
    return loss


def _rate(step: int, steps: int) -> float:
    return _PEAK_RATE * min((step + 1) / 60, 1.0, (1 - step / steps) / 0.7 + 0.005)


def validate(model: TrainingNetwork, count: int) -> dict[str, dict[str, float]]:
    """Mean scores on simulated sites that no seed trains on."""
    times_s = np.arange(1, FUTURE_STEPS + 1) * STEP_S
    scores: dict[str, list[dict[str, float]]] = defaultdict(list)
    for number, site in enumerate(simulate_sites(0, _VALIDATION, count)):
        for name, has_map in (("model", True), ("model, map withheld", False)):
            batch = make_batch(STARTER, [site], AGENTS_A_SITE, [has_map], True, np.random.default_rng(number))
            with torch.inference_mode():
                modes = model.network(batch.graph)
            truths = batch.future.numpy()
            scores[name] += map(score, modes.position.numpy(), modes.logit.softmax(dim=-1).numpy(), truths)
            if has_map:
                for velocity, truth in zip(batch.velocity.numpy(), truths, strict=True):
                    scores["constant velocity"].append(score(constant_velocity(velocity, times_s), np.ones(1), truth))
                    scores["fan"].append(score(fan(velocity, 0.0, times_s), np.ones(6), truth))
    return {name: {key: float(np.mean([row[key] for row in rows])) for key in rows[0]} for name, rows in scores.items()}
