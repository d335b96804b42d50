"""Settings that make PyTorch faster on a CPU."""

import ctypes
from collections.abc import Callable

import torch
from torch import Tensor, nn

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4
_USUAL_ROWS = 256  # oneDNN chooses the weights' layout for this many


def keep_freed_memory() -> bool:
    """Stops glibc from returning memory that the next call would fault in again. False with another C library."""
    mallopt = getattr(ctypes.CDLL(None), "mallopt", None)
    return bool(mallopt and mallopt(_M_TRIM_THRESHOLD, 2**31 - 1) and mallopt(_M_MMAP_MAX, 0))


def use_onednn(network: nn.Module) -> bool:
    """Moves the products from MKL, which keeps its widest kernels for Intel's processors. Only for inference."""
    if not hasattr(torch.ops.mkldnn, "_linear_pointwise"):
        return False
    for layer in network.modules():
        if isinstance(layer, nn.Linear):
            layer.forward = _onednn_linear(layer.weight, layer.bias)  # type: ignore[assignment]
        elif isinstance(layer, nn.GRU):
            layer.forward = _onednn_gru(layer)  # type: ignore[assignment]
    return True


def _onednn_linear(weight: Tensor, bias: Tensor | None) -> Callable[[Tensor], Tensor]:
    """The weights are packed once, so later changes to them have no effect."""
    packed = torch.ops.mkldnn._reorder_linear_weight(weight.detach(), _USUAL_ROWS)

    def linear(x: Tensor) -> Tensor:
        if not x.numel():
            return x.new_zeros(*x.shape[:-1], len(weight))
        y: Tensor = torch.ops.mkldnn._linear_pointwise(x, packed, bias, "none", [], "")
        return y

    return linear


def _onednn_gru(gru: nn.GRU) -> Callable[[Tensor, Tensor], tuple[None, Tensor]]:
    """For one layer with its batch first. It gives only the last state."""
    weights = dict(gru.named_parameters())
    of_input, of_state = (_onednn_linear(weights[f"weight_{of}_l0"], weights[f"bias_{of}_l0"]) for of in ("ih", "hh"))
    gates = 2 * gru.hidden_size

    def run(inputs: Tensor, state: Tensor) -> tuple[None, Tensor]:
        h = state[0]
        for i in of_input(inputs).unbind(1):
            u = of_state(h)
            r, z = (i[:, :gates] + u[:, :gates]).sigmoid_().chunk(2, dim=1)
            h = torch.addcmul(i[:, gates:], r, u[:, gates:]).tanh_().lerp_(h, z)
        return None, h[None]

    return run
