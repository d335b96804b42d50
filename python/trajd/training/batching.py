"""Puts samples into steps and batches, and runs the network on them.

A step's samples depend only on the data and the seed. Memory decides how many batches they are computed in, so it
changes the result only by rounding.
"""

from collections.abc import Callable, Iterator

import numpy as np
import torch

from trajd.arrays import Ints
from trajd.qcnet.network import Modes, QCNet
from trajd.training.batches import Targets, make_batch
from trajd.training.costs import Costs
from trajd.training.dataset import Dataset
from trajd.training.pieces import Pieces


class Batching:
    def __init__(self, network: QCNet, dataset: Dataset, costs: Costs, step_agents: int, batch_bytes: int) -> None:
        self._network, self._dataset, self._costs = network, dataset, costs
        self._sizes, self._each = dataset.sizes, costs.each(dataset.sizes)
        self._step_bytes = int(step_agents * self._each.sum() / self._sizes["agents"].sum())
        self.batch_bytes = batch_bytes

    def steps(self, samples: Ints) -> list[Ints]:
        """Runs of the samples that each have about the edges of `step_agents` average agents."""
        costs = self._each[samples]
        step = (costs.cumsum() - costs // 2) // self._step_bytes
        return np.split(samples, np.flatnonzero(np.diff(step)) + 1)

    def epoch(self, samples: Ints, seed: int, epoch: int) -> list[Ints]:
        return self.steps(np.random.default_rng([seed, epoch]).permutation(samples))

    @property
    def most_bytes(self) -> int:
        """No batch costs more."""
        return min(self.batch_bytes, max(int(1.5 * self._step_bytes), int(self._each.max())))

    @property
    def split_count(self) -> int:
        return int((self._each > self.most_bytes).sum())

    def smallest(self) -> Ints:
        return np.array([self._each.argmin()])

    def largest(self) -> Iterator[Ints]:
        """The fullest batch, and the samples that take most when they are computed in pieces."""
        chosen: list[int] = []
        order = np.argsort(-self._each, kind="stable")
        fitting, too_large = order[self.split_count :], order[: self.split_count]
        room = self.most_bytes
        for sample in fitting:
            if self._each[sample] <= room and (
                (total := self._costs.whole(self._sizes[[*chosen, sample]])) <= self.most_bytes
            ):
                chosen, room = [*chosen, sample], self.most_bytes - total
        if chosen:
            yield np.array(chosen)
        if len(too_large):
            for sample in {too_large[0], too_large[self._sizes["agents"][too_large].argmax()]}:
                yield np.array([sample])

    def run(self, samples: Ints, use: Callable[[Modes, Targets], None]) -> None:
        """Gives `use` every agent's modes and truth, a batch or a piece at a time."""
        for run in self._costs.pack(self._sizes[samples], self.most_bytes):
            self._run_batch(samples[run], use)

    def _run_batch(self, samples: Ints, use: Callable[[Modes, Targets], None]) -> None:
        device: torch.device = self._network.decoder.traj_emb_h0.device
        graph, targets = make_batch([self._dataset.load(each) for each in samples], device)
        if self._each[samples[0]] <= self.most_bytes:
            use(self._network(graph), targets)
        else:
            # Smaller pieces than the memory allows keep the peak at that of the whole batches, and cost little time.
            piece_bytes = (self.most_bytes - int(self._sizes["resident"][samples[0]])) * 3 // 4
            Pieces(self._network, self._costs, piece_bytes).run(graph, lambda modes, rows: use(modes, targets[rows]))
