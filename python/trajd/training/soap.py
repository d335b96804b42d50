"""SOAP (Vyas et al., 2024): Adam, run in the eigenbasis of each matrix's gradient statistics.

Matrices of one shape are stacked, since a small network's cost is in the number of operations.
"""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

_MOMENTUM, _MEMORY = 0.92, 0.99
_REFRESH_STEPS = 20
_WIDEST_ROTATED = 100
_DECAY = 0.02


class Soap:
    def __init__(self, parameters: Iterable[Tensor]) -> None:
        groups: dict[tuple[int, ...], list[Tensor]] = defaultdict(list)
        for parameter in parameters:
            if parameter.requires_grad:
                groups[tuple(parameter.shape)].append(parameter)
        self._groups = list(groups.values())
        self.state: dict[str, Any] = {"steps": 0, "groups": [{} for _ in groups]}

    @torch.no_grad()
    def step(self, rate: float, longest_gradient: float) -> None:
        gradients = [
            torch.stack([torch.zeros_like(each) if each.grad is None else each.grad for each in group])
            for group in self._groups
        ]
        shrink = (longest_gradient / torch.stack([each.square().sum() for each in gradients]).sum().sqrt()).clamp(max=1)
        self.state["steps"] += 1
        for group, gradient, state in zip(self._groups, gradients, self.state["groups"], strict=True):
            change = self._direction(gradient * shrink, state)
            if gradient.dim() == 3:
                change += _DECAY * torch.stack(group)
            torch._foreach_sub_(group, change.unbind(), alpha=rate)
            for parameter in group:
                parameter.grad = None

    def _direction(self, gradient: Tensor, state: dict[str, Tensor]) -> Tensor:
        steps = self.state["steps"]
        state.update({name: value.to(gradient.device) for name, value in state.items()})  # as after resuming
        sides = [side for side in (1, 2) if gradient.dim() == 3 and gradient.shape[side] <= _WIDEST_ROTATED]
        for side in sides:
            outer = gradient @ gradient.mT if side == 1 else gradient.mT @ gradient
            statistics = state.setdefault(f"statistics{side}", outer).lerp_(outer, 1 - _MEMORY)
            if steps % _REFRESH_STEPS == 1 or steps < _REFRESH_STEPS:
                floor = statistics.diagonal(dim1=1, dim2=2).mean(dim=1)[:, None, None] + 1e-30
                scaled = (statistics / floor).cpu()  # A GPU is slower at many small decompositions.
                state[f"basis{side}"] = torch.linalg.eigh(scaled + 1e-5 * torch.eye(outer.shape[1]))[1].to(outer.device)

        def rotated(matrices: Tensor, back: bool = False) -> Tensor:
            for side in sides:
                basis = state[f"basis{side}"].mT if back else state[f"basis{side}"]
                matrices = basis.mT @ matrices if side == 1 else matrices @ basis
            return matrices

        mean = state.setdefault("mean", torch.zeros_like(gradient)).lerp_(gradient, 1 - _MOMENTUM)
        square = state.setdefault("square", torch.zeros_like(gradient)).lerp_(rotated(gradient).square(), 1 - _MEMORY)
        spread = (square / (1 - _MEMORY**steps)).sqrt() + 1e-8
        return rotated((rotated(mean) / (1 - _MOMENTUM**steps) / spread).clamp(-2, 2), back=True)
