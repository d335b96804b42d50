"""The starter network as it is trained. Some weights are kept in a form that learns faster, and exported as QCNet's."""

import math
from functools import partial, reduce

import numpy as np
import torch
from torch import Tensor, nn

from trajd.arrays import Floats
from trajd.data.model_file import Hyper, tensor_shapes
from trajd.qcnet.graph import Graph
from trajd.qcnet.layers import Fourier
from trajd.qcnet.network import Modes, QCNet
from trajd.starter.tables import tabled_fourier
from trajd.training.weights import fourier_strengths, path_curves, start_small

# Each forecast encodes one step that looks far back, which costs a fraction of many steps that look a little way back.
STARTER = Hyper(
    hidden_dim=48,
    num_heads=6,
    head_dim=8,
    num_freq_bands=8,
    num_map_layers=1,
    num_agent_layers=1,
    num_dec_layers=1,
    num_modes=6,
    num_historical_steps=50,
    num_future_steps=60,
    num_recurrent_steps=2,
    time_span=25,
    num_t2m_steps=1,
    pl2pl_radius=4,
    pl2a_radius=30,
    a2a_radius=30,
    pl2m_radius=70,
    a2m_radius=60,
)

# The typical size of each value that a Fourier embedding takes, within the starter's radii. None is an angle.
_RANGES: dict[str, tuple[float | None, ...]] = {
    "x_pt_emb": (20,),
    "r_pt2pl_emb": (25, None, None),
    "r_pl2pl_emb": (25, None, None),
    "x_a_emb": (0.8, None, 8, None),
    "r_t_emb": (12, None, None, 12),
    "r_pl2a_emb": (15, None, None),
    "r_a2a_emb": (15, None, None),
    "r_t2m_emb": (12, None, None, 12),
    "r_pl2m_emb": (30, None, None),
    "r_a2m_emb": (25, None, None),
    "y_emb": (40, 15),
}


class _Factored(nn.Module):
    """A linear layer between two fixed matrices."""

    def __init__(self, after: Tensor, before: Tensor, gain: float = 1.0) -> None:
        super().__init__()
        self.after, self.before = (nn.Buffer(each, persistent=False) for each in (after, before))
        self.core = nn.Linear(len(before), after.shape[1])
        self.core.weight.data *= gain
        self.core.bias.data *= gain

    @property
    def weight(self) -> Tensor:
        return self.after @ self.core.weight @ self.before

    @property
    def bias(self) -> Tensor:
        return self.after @ self.core.bias

    def forward(self, x: Tensor) -> Tensor:
        return nn.functional.linear(x, self.weight, self.bias)


class _Endpoint(nn.Module):
    """A GRU with its update gate fixed at 0. Only its last input matters, so the others are not computed."""

    def __init__(self, hidden: int) -> None:
        super().__init__()
        self.linear = nn.Linear(hidden, hidden)
        self.weight_hh_l0, self.bias_hh_l0 = torch.zeros(3 * hidden, hidden), torch.zeros(3 * hidden)

    @property
    def weight_ih_l0(self) -> Tensor:
        return torch.cat([torch.zeros_like(self.linear.weight)] * 2 + [self.linear.weight])

    @property
    def bias_ih_l0(self) -> Tensor:
        return torch.cat([torch.full_like(self.linear.bias, -20.0)] * 2 + [self.linear.bias])

    def forward(self, inputs: Tensor, _: Tensor) -> tuple[None, Tensor]:
        return None, self.linear(inputs[:, -1]).tanh()


def _fix_frequencies(fourier: Fourier, ranges: tuple[float | None, ...]) -> None:
    """Angles get whole harmonics and no linear term, so that nothing jumps at +-pi. High frequencies start small."""
    fourier.freqs.weight.requires_grad_(False)
    for value, size in enumerate(ranges):
        if size is None:
            frequencies = torch.tensor([1.0, 2, 3, 4, 6, 8, 12, 18]) / (2 * math.pi)
        else:
            frequencies = 1.7 ** torch.arange(8.0) / (8 * size)
        fourier.freqs.weight.data[value] = frequencies
        before = fourier_strengths(frequencies, size).diag()
        fourier.mlps[value].add_module("0", _Factored(torch.eye(STARTER.hidden_dim), before))


class TrainingNetwork(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.network = QCNet(STARTER)
        start_small(self.network)
        for name, module in list(self.network.named_modules()):
            if isinstance(module, Fourier) and (ranges := _RANGES.get(name.rpartition(".")[2])):
                _fix_frequencies(module, ranges)
                module.forward = partial(tabled_fourier, module)  # type: ignore[method-assign]
        decoder = self.network.decoder
        decoder.add_module("traj_emb", _Endpoint(STARTER.hidden_dim))
        decoder.gru_steps = 1
        for head, curves in path_curves(STARTER).items():
            smooth = _Factored(curves, torch.eye(STARTER.hidden_dim), gain=0.3)
            decoder.get_submodule(f"{head}.mlp").add_module("3", smooth)
        # Auxiliary heads give the encoders a useful gradient early in training.
        self.to_dynamics = nn.Linear(STARTER.hidden_dim, 3)
        self.to_shape = nn.Linear(STARTER.hidden_dim, 4)

    def forward(self, graph: Graph) -> tuple[Modes, Tensor, Tensor]:
        """The forecasts, and the auxiliary heads' outputs for each encoded state and each polygon."""
        polygons = self.network.encoder.map_encoder(graph)
        states = self.network.encoder.agent_encoder(graph, polygons)
        return self.network.decoder(graph, polygons, states), self.to_dynamics(states), self.to_shape(polygons)

    def export(self) -> dict[str, Floats]:
        found = {name: reduce(getattr, name.split("."), self.network) for name in tensor_shapes(STARTER)}
        return {name: np.array(torch.as_tensor(value).detach().cpu().numpy()) for name, value in found.items()}
