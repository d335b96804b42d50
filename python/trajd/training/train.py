"""trajkit train --data, from the files to the model."""

import hashlib
import os
import shutil
import tempfile
import time
from typing import Any

import torch

from trajd.data.files import InputError, note, replacing
from trajd.data.model_file import read_metadata, write_model
from trajd.qcnet.network import QCNet
from trajd.training import memory
from trajd.training.batching import Batching
from trajd.training.budget import Budget, TooLittleMemory
from trajd.training.checkpoint import Checkpoint
from trajd.training.costs import Costs
from trajd.training.dataset import Dataset
from trajd.training.devices import open_device
from trajd.training.holdout import hold_out
from trajd.training.options import TrainingOptions
from trajd.training.provenance import Provenance, describe
from trajd.training.reading import read_data
from trajd.training.run import Run, Standing, errors_text
from trajd.training.sizes import SIZES
from trajd.training.trainer import Trainer
from trajd.training.weights import Trainable, new_network

CHECKPOINT_VERSION = "drives 1"
_NEW_RATE, _FINE_TUNING_RATE = 0.1, 0.035  # over the hidden size


def train(options: TrainingOptions) -> str:
    """Writes the model, and returns a report for the user."""
    started_s, device = time.monotonic(), open_device(options.device)
    _check_paths(options)
    memory.set_allocator(reuses=False)
    torch.set_flush_denormal(True)
    network = _first_network(options)
    checkpoint = Checkpoint(options.checkpoint, _identity(options))
    budget = Budget(options.memory, device, 4 * sum(map(torch.numel, network.parameters())), network.hyper.hidden_dim)
    weights = Trainable(network.to(device))
    costs = Costs(network.hyper, network.decoder.gru_steps)
    with tempfile.TemporaryFile(dir=options.checkpoint.parent) as scratch:
        dataset = Dataset(network.hyper, costs, scratch)
        try:
            read_data(dataset, options.data, options.validation, options.drives, options.every, budget.check_reading)
        except TooLittleMemory as error:
            raise InputError(str(error)) from None
        except MemoryError:
            raise InputError("the process's limit on memory is too low to read the data") from None
        holdout = hold_out(dataset)
        origin = describe(dataset, holdout, read_metadata(options.parent) if options.parent else None, options.notice)
        batching = Batching(network, dataset, costs, options.step_agents, budget.batch_bytes(dataset, costs))
        note(f"training on {origin.training['futures']:,} futures, with {holdout.method} held out")
        trainer = Trainer(network, weights, batching, options.step_agents)
        _try_largest(trainer, batching, budget)
        first_peaks = budget.peaks()

        run = Run(options, trainer, batching, holdout, started_s)
        run.begin(checkpoint, dataset.digest)

        def write_best() -> None:
            _write(options, network, trainer, origin, run.standing)

        rate = options.rate or (_FINE_TUNING_RATE if options.parent else _NEW_RATE) / network.hyper.hidden_dim
        run.train(rate, write_best)
        write_best()
    return f"{_outcome(options, run.standing)}\nPeak memory: {budget.peaks()}; after the first batch: {first_peaks}."


def _check_paths(options: TrainingOptions) -> None:
    """Finds out before the work, and not after it."""
    inputs = [*options.data, *options.validation, *filter(None, [options.parent, options.drives.map])]
    if options.output.resolve() in {path.resolve() for path in (*inputs, options.checkpoint)}:
        raise InputError(f"{options.output} is also an input or the checkpoint; name another file to write")
    if options.output.is_dir():
        raise InputError(f"{options.output} is a folder; name a file to write")
    if not options.output.parent.is_dir():
        raise InputError(f"cannot write {options.output}: there is no folder {options.output.parent}")
    if not os.access(options.output.parent, os.W_OK):
        raise InputError(f"cannot write {options.output}: its folder is not writable")
    for path in inputs:
        path.stat()


def _first_network(options: TrainingOptions) -> QCNet:
    torch.manual_seed(options.seed)
    if options.parent:
        return QCNet.load(options.parent)
    return new_network(SIZES[options.size], forgetful_gru=options.size != "standard")


def _identity(options: TrainingOptions) -> dict[str, Any]:
    """What a run must share with its checkpoint. Its length, rate, memory and device may change."""
    start = options.size
    if options.parent:
        start = hashlib.sha256(options.parent.read_bytes()).hexdigest()[:12]
    return {"version": CHECKPOINT_VERSION, "seed": options.seed, "model": start, "step-agents": options.step_agents}


def _try_largest(trainer: Trainer, batching: Batching, budget: Budget) -> None:
    """Takes whole steps, at a rate of 0, with the batches that need most. No later one can then run out of memory."""
    memory.set_allocator(reuses=batching.batch_bytes > 3 * batching.most_bytes)
    for samples in (batching.smallest(), *batching.largest()):  # The first makes the optimiser's state.
        try:
            trainer.step(samples, rate=0.0, slack=0.0)
        except torch.OutOfMemoryError:
            raise InputError("the GPU ran out of memory on the largest batch; give a smaller --memory") from None
    trainer.forget_steps()
    if memory.peak_bytes() > budget.host:
        raise InputError(f"the largest batch took {budget.peaks()}, which is more than {memory.size_text(budget.host)}")
    pieces = f"; samples that are computed in pieces: {batching.split_count}" * (batching.split_count > 0)
    note(f"the largest batch fits: {budget.peaks()} of {memory.size_text(budget.host)}{pieces}")


def _write(options: TrainingOptions, network: QCNet, trainer: Trainer, origin: Provenance, standing: Standing) -> None:
    if options.parent and not standing.best_step:
        with replacing(options.output) as partial:
            shutil.copyfile(options.parent, partial)
        return
    if not standing.best_step:
        raise InputError("training gave no model with finite errors; try a lower --rate")
    errors = {"likeliest_mode_m": round(standing.best_errors[0], 4), "best_mode_m": round(standing.best_errors[1], 4)}
    training = origin.training | {"seed": options.seed, "steps": standing.best_step, "validation": errors}
    name = options.name or options.output.stem
    tensors = trainer.best_tensors()
    write_model(options.output, network.hyper, tensors, name, origin.notice, origin.max_speed_mps, training=training)


def _outcome(options: TrainingOptions, standing: Standing) -> str:
    if not standing.best_step:
        return f"No step did better on validation than {options.parent}, so {options.output} is a copy of it."
    lines = [f"Wrote {options.output}, from step {standing.best_step} of {standing.step}."]
    if options.parent:
        lines.append(f"Validation before: {errors_text(standing.first_errors)}.")
    return "\n".join([*lines, f"Validation{' after' * bool(options.parent)}: {errors_text(standing.best_errors)}."])
