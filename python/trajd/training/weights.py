"""The weights as the optimiser sees them, and the weights of a new network.

Some move only in chosen directions. A head that gives a path moves by smooth curves, so a smooth path stays smooth. A
Fourier embedding keeps its frequencies, and moves less along its fine detail and along values in metres.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from trajd.data.model_file import Hyper
from trajd.qcnet.layers import Attention, Fourier
from trajd.qcnet.network import QCNet

# The typical size of each value that a Fourier embedding takes. None is an angle.
_EDGE = (25.0, None, None, 12.0)
_RANGES: dict[str, tuple[float | None, ...]] = {
    "x_pt_emb": (20.0,),
    "x_a_emb": (0.7, None, 7.0, None),
    "r_t_emb": (12.0, None, None, 12.0),
    "r_t2m_emb": (12.0, None, None, 12.0),
    "y_emb": (30.0, 15.0, None),
}
_SHUT_GATE = -20.0


@dataclass(frozen=True, eq=False)
class _Directions:
    """A weight moves by `rows`, times the optimiser's change, times diag(columns)."""

    weight: Tensor
    rows: Tensor | None = None  # [outputs][directions]
    columns: Tensor | None = None  # [inputs]

    def spread(self, change: Tensor) -> Tensor:
        change = change if self.rows is None else self.rows @ change
        return change if self.columns is None else change * self.columns

    def gather(self, gradient: Tensor) -> Tensor:
        gradient = gradient if self.rows is None else self.rows.T @ gradient
        return gradient if self.columns is None else gradient * self.columns


class Trainable:
    """`variables` are the optimiser's: each is how far a weight has moved, so that decay draws it back to its start."""

    def __init__(self, network: QCNet) -> None:
        for module in network.modules():
            if isinstance(module, Fourier) and module.mlps:
                module.freqs.requires_grad_(False)
        if has_forgetful_gru(network):
            network.decoder.gru_steps = 1
            gru = network.decoder.traj_emb
            for unused in (gru.get_parameter("weight_hh_l0"), gru.get_parameter("bias_hh_l0")):
                unused.requires_grad_(False)
            network.decoder.traj_emb_h0.requires_grad_(False)
        special = {id(each.weight): each for each in _special_directions(network)}
        self._weights = [
            special.get(id(weight), _Directions(weight)) for weight in network.parameters() if weight.requires_grad
        ]
        self._starts = [each.weight.detach().clone() for each in self._weights]
        self.variables = [each.gather(torch.zeros_like(each.weight)).requires_grad_() for each in self._weights]

    def collect_gradients(self) -> bool:
        """Moves the weights' gradients to the variables. Returns False, and drops them, if one is not finite."""
        for each, variable in zip(self._weights, self.variables, strict=True):
            variable.grad = None if each.weight.grad is None else each.gather(each.weight.grad)
            each.weight.grad = None
        gradients = [each.grad for each in self.variables if each.grad is not None]
        return 0 < float(nn.utils.get_total_norm(gradients)) < math.inf

    @torch.no_grad()
    def apply(self, variables: list[Tensor]) -> None:
        """Sets the network's weights."""
        for each, start, variable in zip(self._weights, self._starts, variables, strict=True):
            torch.add(start, each.spread(variable), out=each.weight)


def has_forgetful_gru(network: QCNet) -> bool:
    """Whether only the proposal's last point reaches the GRU's output. Training keeps it so, and skips the others."""
    gru, hidden = network.decoder.traj_emb.state_dict(), network.hyper.hidden_dim
    update = slice(hidden, 2 * hidden)
    is_shut = (gru["bias_ih_l0"] + gru["bias_hh_l0"])[update].max() <= _SHUT_GATE + 2
    return bool(is_shut and not gru["weight_hh_l0"].any() and not gru["weight_ih_l0"][update].any())


def _special_directions(network: QCNet) -> Iterator[_Directions]:
    device = network.decoder.traj_emb_h0.device
    for linear, columns in _fourier_inputs(network):
        yield _Directions(linear.weight, columns=columns.to(device))
    for linear, curves in _path_outputs(network):
        yield from (_Directions(each, rows=curves.to(device)) for each in (linear.weight, linear.bias))
    if network.decoder.gru_steps < network.hyper.num_future_steps:
        hidden = network.hyper.hidden_dim
        for name in ("weight_ih_l0", "bias_ih_l0"):
            yield _Directions(
                network.decoder.traj_emb.get_parameter(name), torch.eye(3 * hidden, device=device)[:, -hidden:]
            )


def _fourier_values(network: QCNet) -> Iterator[tuple[Tensor, nn.Linear, float | None]]:
    """Each value's frequencies, first layer and typical size."""
    for name, module in network.named_modules():
        if isinstance(module, Fourier):
            for place, size in enumerate(_RANGES.get(name.rpartition(".")[2], _EDGE)[: len(module.mlps)]):
                linear = module.get_submodule(f"mlps.{place}.0")
                assert isinstance(linear, nn.Linear)
                yield module.freqs.weight.data[place], linear, size


def _fourier_inputs(network: QCNet) -> Iterator[tuple[nn.Linear, Tensor]]:
    for frequencies, linear, size in _fourier_values(network):
        yield linear, fourier_strengths(frequencies, size)


def fourier_strengths(frequencies: Tensor, size: float | None) -> Tensor:
    """How far each column of a value's first layer moves. An angle's own does not: it would make a jump at +-pi."""
    octaves = frequencies.abs() * (2 * math.pi if size is None else 8 * size)
    strength = octaves.clamp(min=1) ** -0.6
    own = strength.new_tensor([0.0 if size is None else 1 / size])
    return 2 * torch.cat([strength, strength, own])


def _bernstein(steps: int, degree: int) -> Tensor:
    """[steps][degree + 1]"""
    t = torch.arange(1, steps + 1) / steps
    return torch.stack([math.comb(degree, k) * t**k * (1 - t) ** (degree - k) for k in range(degree + 1)], dim=1)


def path_curves(hyper: Hyper) -> dict[str, Tensor]:
    """For each of the decoder's heads that gives a path, the curves [outputs][curves] that it moves by."""
    future, pace = hyper.num_future_steps, hyper.step_seconds / 0.1
    piece = _bernstein(future // hyper.num_recurrent_steps, 3)
    from_origin, slow = _bernstein(future, 7)[:, 1:], _bernstein(future, 3)
    heads: dict[str, tuple[Tensor, tuple[float, ...]]] = {
        "loc_propose_pos": (piece, (0.5 * pace, 0.2 * pace)),
        "loc_refine_pos": (from_origin, (1.5, 1.5)),
        "scale_refine_pos": (slow, (2.0, 2.0)),
    }
    if hyper.output_head:
        heads["loc_propose_head"] = (piece, (0.005 * pace,))
        heads |= {"loc_refine_head": (from_origin, (0.1,)), "conc_refine_head": (slow, (2.0,))}
    return {
        f"to_{name}": torch.kron(curves.contiguous(), torch.tensor(sizes).diag())
        for name, (curves, sizes) in heads.items()
    }


def _path_outputs(network: QCNet) -> Iterator[tuple[nn.Linear, Tensor]]:
    """Each head's last layer, and its curves."""
    for head, curves in path_curves(network.hyper).items():
        linear = network.decoder.get_submodule(f"{head}.mlp.3")
        assert isinstance(linear, nn.Linear)
        yield linear, curves


@torch.no_grad()
def start_small(network: QCNet) -> None:
    """Scales down a new network's residual branches and embeddings."""
    for name, module in network.named_modules():
        if isinstance(module, Attention):  # Small residual branches keep the input visible at the output.
            module.attn_postnorm.weight.fill_(0.6 if "t2m" in name else 0.3)
            module.ff_postnorm.weight.fill_(0.3)
        elif isinstance(module, nn.Embedding):
            module.weight *= 0.5 if name.endswith("mode_emb") else 0.1


@torch.no_grad()
def new_network(hyper: Hyper, forgetful_gru: bool) -> QCNet:
    """Random weights, from PyTorch's generator, that lie in the directions in which training moves them."""
    network, bands = QCNet(hyper), hyper.num_freq_bands
    start_small(network)
    for frequencies, _, size in _fourier_values(network):
        spread = torch.logspace(0, 1, bands, base=18 if size is None else 40)
        frequencies.copy_(spread.round() / (2 * math.pi) if size is None else spread / (8 * size))
    for linear, columns in _fourier_inputs(network):
        linear.weight *= columns
    for linear, curves in _path_outputs(network):
        core = nn.Linear(hyper.hidden_dim, curves.shape[1])
        linear.load_state_dict({name: 0.3 * curves @ each for name, each in core.state_dict().items()})
    if forgetful_gru:
        gru = network.decoder.traj_emb.state_dict()
        gru["weight_hh_l0"][:] = gru["bias_hh_l0"][:] = gru["weight_ih_l0"][: -hyper.hidden_dim] = 0
        gru["bias_ih_l0"][: -hyper.hidden_dim] = _SHUT_GATE
    return network
