"""Fourier embeddings read from tables, which takes a third off a training step on a CPU.

Each branch of an embedding is a smooth function of one value. So it is computed on a grid, and then interpolated.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

from trajd.qcnet.layers import Fourier

_KNOTS = 384


class _Interpolate(torch.autograd.Function):
    """embedding_bag, with a backward pass that is one too."""

    @staticmethod
    def forward(context: Any, table: Tensor, rows: Tensor, weights: Tensor) -> Tensor:
        context.save_for_backward(rows, weights)
        context.table_rows = len(table)
        return embedding_bag(rows, table.detach(), per_sample_weights=weights, mode="sum")

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, None, None]:
        rows, weights = context.saved_tensors
        order = torch.from_numpy(rows.numpy().astype(np.int16).argsort(axis=None, kind="stable"))  # a radix sort
        counts = torch.bincount(rows.flatten(), minlength=context.table_rows)
        edges, starts = order // rows.shape[1], counts.cumsum(0) - counts
        sums = embedding_bag(
            edges, gradients[0].contiguous(), starts, mode="sum", per_sample_weights=weights.take(order)
        )
        return sums, None, None


def tabled_fourier(fourier: Fourier, values: Tensor, *extra: Tensor) -> Tensor:
    """In place of `fourier`'s own forward pass."""
    if not fourier.training or not values.is_cpu or len(values) < 4 * _KNOTS:
        return Fourier.forward(fourier, values, *extra)
    # The knots are spaced evenly in the square root, and so lie closest near 0: near by, slow, or straight ahead.
    roots = values.abs().sqrt() * values.sign()
    low, high = roots.amin(dim=0), roots.amax(dim=0) + 1e-3
    knots = torch.lerp(low, high, torch.linspace(0, 1, _KNOTS)[:, None])
    table = torch.cat(fourier.branches(knots * knots.abs()))
    place = (roots - low) * ((_KNOTS - 1) / (high - low))
    below = place.floor()
    rows = below.long() + _KNOTS * torch.arange(values.shape[1])
    weights = torch.cat([1 - (place - below), place - below], dim=1)
    total = _Interpolate.apply(table, torch.cat([rows, rows + 1], dim=1), weights)
    embedding: Tensor = fourier.to_out(sum(extra, total))
    return embedding
