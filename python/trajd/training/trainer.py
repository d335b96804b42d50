"""The optimiser's steps, validation, and the best weights so far."""

import math
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

from trajd.arrays import Ints
from trajd.qcnet.network import Modes, QCNet
from trajd.training.batches import Targets
from trajd.training.batching import Batching
from trajd.training.loss import agent_losses, final_errors
from trajd.training.soap import Soap
from trajd.training.weights import Trainable

_LONGEST_GRADIENT = 10.0
_LONGEST_AVERAGE_STEPS = 500

Errors = tuple[float, float]  # of the likeliest mode and of the best, in metres


class Trainer:
    """What is validated and kept is a running average of the weights, which is steadier than the newest."""

    def __init__(self, network: QCNet, weights: Trainable, batching: Batching, step_agents: int) -> None:
        self._network, self._weights, self._batching, self._step_agents = network, weights, batching, step_agents
        self._optimiser = Soap(weights.variables)
        self._average = [each.detach().clone() for each in weights.variables]
        self._best = [each.detach().clone() for each in weights.variables]

    def step(self, samples: Ints, rate: float, slack: float) -> float:
        """Returns the agents' mean loss, or NaN if the step was skipped for a gradient that is not finite."""
        losses: list[Tensor] = []

        def backward(modes: Modes, targets: Targets) -> None:
            loss = agent_losses(modes, targets, self._network.hyper.step_seconds, slack)
            torch.autograd.backward(loss.sum() / self._step_agents)
            losses.append(loss.detach())

        self._batching.run(samples, backward)
        if not self._weights.collect_gradients():
            return math.nan
        self._optimiser.step(rate, _LONGEST_GRADIENT)
        self._weights.apply(self._weights.variables)
        share = 1 / min(1 + self._optimiser.state["steps"] / 5, _LONGEST_AVERAGE_STEPS)
        for average, variable in zip(self._average, self._weights.variables, strict=True):
            average.lerp_(variable.detach(), share)
        return float(torch.cat(losses).mean())

    def forget_steps(self) -> None:
        """After steps with a rate of 0, this leaves it as new."""
        self._optimiser = Soap(self._weights.variables)
        self._network.zero_grad()

    @torch.no_grad()
    def validate(self, steps: Iterable[Ints]) -> Errors:
        errors: list[list[float]] = []
        self._weights.apply(self._average)
        for samples in steps:
            self._batching.run(samples, lambda modes, targets: errors.extend(final_errors(modes, targets).tolist()))
        self._weights.apply(self._weights.variables)
        likeliest, best = torch.tensor(errors).mean(dim=0).tolist()
        return likeliest, best

    def keep_as_best(self) -> None:
        _copy(self._average, self._best)

    def best_tensors(self) -> dict[str, Any]:
        self._weights.apply(self._best)
        tensors = {name: each.cpu().numpy().copy() for name, each in self._network.state_dict().items()}
        self._weights.apply(self._weights.variables)
        return tensors

    def state(self) -> dict[str, Any]:
        variables = [each.detach() for each in self._weights.variables]
        return {"variables": variables, "average": self._average, "best": self._best, "soap": self._optimiser.state}

    def restore(self, saved: dict[str, Any]) -> None:
        """Empties `saved` as it goes, so that little is held twice."""
        for name, tensors in (("variables", self._weights.variables), ("average", self._average), ("best", self._best)):
            _copy(saved.pop(name), tensors)
        self._optimiser.state = saved.pop("soap")
        for group in self._optimiser.state["groups"]:
            group.update({name: each.to(self._best[0].device) for name, each in group.items()})
        self._weights.apply(self._weights.variables)


@torch.no_grad()
def _copy(sources: list[Tensor], targets: list[Tensor]) -> None:
    for source, target in zip(sources, targets, strict=True):
        target.copy_(source)
