"""The network of docs/network.md, computed over a whole history window at once."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import elu

from trajd.arrays import Floats
from trajd.data.model_file import Hyper, read_model
from trajd.data.tracks import Tracks
from trajd.geometry import rotate
from trajd.qcnet.graph import MAX_NEIGHBOURS, Graph, build_graph
from trajd.qcnet.layers import Attention, Fourier, Mlp
from trajd.qcnet.polygons import Polygons


def _layers(hyper: Hyper, count: int, bipartite: bool = True) -> nn.ModuleList:
    return nn.ModuleList(Attention(hyper, bipartite) for _ in range(count))


class MapEncoder(nn.Module):
    def __init__(self, hyper: Hyper) -> None:
        super().__init__()
        self.type_pt_emb = nn.Embedding(17, hyper.hidden_dim)
        self.side_pt_emb = nn.Embedding(3, hyper.hidden_dim)
        self.type_pl_emb = nn.Embedding(4, hyper.hidden_dim)
        self.int_pl_emb = nn.Embedding(3, hyper.hidden_dim)
        self.type_pl2pl_emb = nn.Embedding(5, hyper.hidden_dim)
        self.x_pt_emb = Fourier(hyper, 1)
        self.x_pl_emb = Fourier(hyper, 0)
        self.r_pt2pl_emb = Fourier(hyper, 3)
        self.r_pl2pl_emb = Fourier(hyper, 3)
        self.pt2pl_layers = _layers(hyper, hyper.num_map_layers)
        self.pl2pl_layers = _layers(hyper, hyper.num_map_layers, bipartite=False)

    def forward(self, graph: Graph) -> Tensor:
        (mark, side), (kind, intersection) = graph.point_kinds.T, graph.polygon_kinds.T
        points = self.x_pt_emb(graph.point_lengths, self.type_pt_emb(mark), self.side_pt_emb(side))
        x: Tensor = self.x_pl_emb(None, self.type_pl_emb(kind), self.int_pl_emb(intersection))
        pt2pl = self.r_pt2pl_emb(graph.pt2pl.values)
        pl2pl = self.r_pl2pl_emb(graph.pl2pl.values, self.type_pl2pl_emb(graph.link_types))
        for from_points, from_polygons in zip(self.pt2pl_layers, self.pl2pl_layers, strict=True):
            x = from_points(x, points, graph.pt2pl, pt2pl)
            x = from_polygons(x, x, graph.pl2pl, pl2pl)
        return x


class AgentEncoder(nn.Module):
    def __init__(self, hyper: Hyper) -> None:
        super().__init__()
        self.type_a_emb = nn.Embedding(10, hyper.hidden_dim)
        self.x_a_emb = Fourier(hyper, 4)
        self.r_t_emb = Fourier(hyper, 4)
        self.r_pl2a_emb = Fourier(hyper, 3)
        self.r_a2a_emb = Fourier(hyper, 3)
        self.t_attn_layers = _layers(hyper, hyper.num_agent_layers, bipartite=False)
        self.pl2a_attn_layers = _layers(hyper, hyper.num_agent_layers)
        self.a2a_attn_layers = _layers(hyper, hyper.num_agent_layers, bipartite=False)

    def forward(self, graph: Graph, polygons: Tensor) -> Tensor:
        x: Tensor = self.x_a_emb(graph.motion, self.type_a_emb(graph.state_types))
        t = self.r_t_emb(graph.t.values)
        pl2a = self.r_pl2a_emb(graph.pl2a.values)
        a2a = self.r_a2a_emb(graph.a2a.values)
        for layer, states in enumerate(graph.layer_states):
            x = self.t_attn_layers[layer](x, x, graph.t.first(states), t)
            x = self.pl2a_attn_layers[layer](x, polygons, graph.pl2a.first(states), pl2a)
            x = self.a2a_attn_layers[layer](x, x, graph.a2a.first(states), a2a)
        return x


class Encoder(nn.Module):
    def __init__(self, hyper: Hyper) -> None:
        super().__init__()
        self.map_encoder = MapEncoder(hyper)
        self.agent_encoder = AgentEncoder(hyper)


@dataclass(frozen=True, eq=False)
class Modes:
    """In each agent's own frame, in the model's order."""

    proposal: Tensor  # [agents][modes][future][2]
    position: Tensor  # [agents][modes][future][2]
    scale: Tensor  # [agents][modes][future][2]
    logit: Tensor  # [agents][modes]
    heading: Tensor | None  # [agents][modes][future]
    concentration: Tensor | None  # [agents][modes][future]
    proposed_heading: Tensor | None = None  # [agents][modes][future]


class Decoder(nn.Module):
    def __init__(self, hyper: Hyper) -> None:
        super().__init__()
        self.hyper = hyper
        self.gru_steps = hyper.num_future_steps  # fewer are enough for weights that give the GRU no memory
        future = hyper.num_future_steps
        piece = future // hyper.num_recurrent_steps
        self.mode_emb = nn.Embedding(hyper.num_modes, hyper.hidden_dim)
        self.r_t2m_emb = Fourier(hyper, 4)
        self.r_pl2m_emb = Fourier(hyper, 3)
        self.r_a2m_emb = Fourier(hyper, 3)
        self.y_emb = Fourier(hyper, 2 + hyper.output_head)
        self.traj_emb = nn.GRU(hyper.hidden_dim, hyper.hidden_dim, batch_first=True)
        self.traj_emb_h0 = nn.Parameter(torch.zeros(1, hyper.hidden_dim))
        for stage in ("propose", "refine"):
            for name in ("t2m", "pl2m", "a2m"):
                self.add_module(f"{name}_{stage}_attn_layers", _layers(hyper, hyper.num_dec_layers))
        self.m2m_propose_attn_layer = Attention(hyper, bipartite=False, has_edges=False)
        self.m2m_refine_attn_layer = Attention(hyper, bipartite=False, has_edges=False)
        self.to_loc_propose_pos = Mlp(hyper, 2 * piece)
        self.to_scale_propose_pos = Mlp(hyper, 2 * piece)
        self.to_loc_refine_pos = Mlp(hyper, 2 * future)
        self.to_scale_refine_pos = Mlp(hyper, 2 * future)
        self.to_pi = Mlp(hyper, 1)
        if hyper.output_head:
            self.to_loc_propose_head = Mlp(hyper, piece)
            self.to_conc_propose_head = Mlp(hyper, piece)
            self.to_loc_refine_head = Mlp(hyper, future)
            self.to_conc_refine_head = Mlp(hyper, future)

    def forward(self, graph: Graph, polygons: Tensor, states: Tensor) -> Modes:
        edge_sets = {
            "t2m": (states, graph.t2m, self.r_t2m_emb(graph.t2m.values)),
            "pl2m": (polygons, graph.pl2m, self.r_pl2m_emb(graph.pl2m.values)),
            "a2m": (states, graph.a2m, self.r_a2m_emb(graph.a2m.values)),
        }

        def stage(name: str, m2m: Attention) -> Callable[[Tensor], Tensor]:
            steps = []
            for index in range(self.hyper.num_dec_layers):
                for kind, (sources, edges, embedding) in edge_sets.items():
                    layer = getattr(self, f"{kind}_{name}_attn_layers")[index]
                    steps.append((layer, layer.shared_messages(sources, edges, embedding), edges))

            def attend(m: Tensor) -> Tensor:
                for layer, messages, edges in steps:
                    m = layer.to_modes(m, messages, edges)
                return m2m.among_modes(m)

            return attend

        propose = stage("propose", self.m2m_propose_attn_layer)
        m = self.mode_emb.weight.expand(graph.t2m.receivers, -1, -1)
        moves, turns = [], []
        for _ in range(self.hyper.num_recurrent_steps):
            m = propose(m)
            moves.append(self.to_loc_propose_pos(m).unflatten(-1, (-1, 2)))
            if self.hyper.output_head:
                turns.append(math.pi * self.to_loc_propose_head(m).tanh())
        proposal = torch.cat(moves, dim=2).cumsum(dim=2)

        points = anchor = proposal.detach()
        heading = proposed_heading = concentration = None
        if self.hyper.output_head:
            proposed_heading = torch.cat(turns, dim=2).cumsum(dim=2)
            heading = proposed_heading.detach()
            points = torch.cat([anchor, _wrap(heading)[..., None]], dim=-1)
        inputs = self.y_emb(points[:, :, -self.gru_steps :].flatten(0, 2)).unflatten(0, (-1, self.gru_steps))
        _, summary = self.traj_emb(inputs, self.traj_emb_h0.repeat(1, len(inputs), 1))
        m = stage("refine", self.m2m_refine_attn_layer)(summary.view_as(m))

        if heading is not None:
            heading = heading + math.pi * self.to_loc_refine_head(m).tanh()
            concentration = 1 / (elu(self.to_conc_refine_head(m)) + 1.02)
        position = anchor + self.to_loc_refine_pos(m).view_as(anchor)
        scale = elu(self.to_scale_refine_pos(m)).view_as(anchor) + 1.1
        return Modes(proposal, position, scale, self.to_pi(m)[..., 0], heading, concentration, proposed_heading)


def _wrap(angle: Tensor) -> Tensor:
    wrapped = (angle.double() + math.pi) % (2 * math.pi) - math.pi
    return torch.where(wrapped > math.pi - 1e-6, wrapped - 2 * math.pi, wrapped).to(angle.dtype)


class QCNet(nn.Module):
    def __init__(self, hyper: Hyper) -> None:
        super().__init__()
        self.hyper = hyper
        self.encoder = Encoder(hyper)
        self.decoder = Decoder(hyper)

    @staticmethod
    def load(path: Path) -> "QCNet":
        hyper, tensors = read_model(path)
        network = QCNet(hyper)
        network.load_state_dict({name: torch.tensor(tensors[name]) for name in network.state_dict()})
        return network

    def forward(self, graph: Graph) -> Modes:
        polygons = self.encoder.map_encoder(graph)
        modes: Modes = self.decoder(graph, polygons, self.encoder.agent_encoder(graph, polygons))
        return modes

    def forecast(
        self, polygons: Polygons, tracks: Tracks, max_neighbours: int = MAX_NEIGHBOURS
    ) -> tuple[list[str], dict[str, Floats]]:
        """The tracks present at the last step, and their forecasts on the world's axes."""
        (decoded,) = np.nonzero(tracks.present[:, -1])
        with torch.inference_mode():
            graph = build_graph(self.hyper, polygons, tracks, decoded, max_neighbours)
            modes = self(graph.to(self.decoder.traj_emb_h0.device))
        heading = tracks.heading[decoded, -1, None, None]
        arrays = {
            "offset": rotate(modes.position.cpu().numpy(), heading),
            "scale": modes.scale.cpu().numpy(),
            "probability": modes.logit.softmax(dim=-1).cpu().numpy(),
        }
        if self.hyper.output_head:
            arrays |= {
                "heading": heading + modes.heading.cpu().numpy(),
                "concentration": modes.concentration.cpu().numpy(),
            }
        return [tracks.ids[each] for each in decoded], arrays
