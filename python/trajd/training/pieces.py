"""Runs the network on a scene that is too large for the memory, a piece at a time. The gradients are the same.

Nearly all memory goes to edges. So each encoder layer takes a few receivers at a time, keeps only their rows, and
computes their edges again in the backward pass. Decoded agents are independent, so a few at a time go forwards and
backwards, with only the sources that they reach.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn

from trajd.qcnet.graph import Edges, Graph
from trajd.qcnet.layers import Fourier
from trajd.qcnet.network import Modes, QCNet
from trajd.training.costs import Costs


class _Recomputed(torch.autograd.Function):
    """As torch.utils.checkpoint, whose first call loads PyTorch's compiler and so takes memory of its own."""

    @staticmethod
    def forward(context: Any, function: Callable[..., Tensor], *inputs: Tensor) -> Tensor:
        context.function = function
        context.save_for_backward(*inputs)
        return function(*inputs)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        inputs = [each.detach().requires_grad_() for each in context.saved_tensors]
        with torch.enable_grad():
            torch.autograd.backward(context.function(*inputs), gradients)
        return None, *(each.grad for each in inputs)


_recomputed: Callable[..., Tensor] = _Recomputed.apply


class Pieces:
    def __init__(self, network: QCNet, costs: Costs, piece_bytes: int) -> None:
        self._network, self._costs, self._piece_bytes = network, costs, piece_bytes

    def run(self, graph: Graph, use: Callable[[Modes, slice], None]) -> None:
        """Gives `use` the modes of a few agents at a time. If gradients are on, it must run their backward pass."""
        polygons = self._encode_map(graph)
        states = self._encode_agents(graph, polygons)
        leaves = [each.detach().requires_grad_() for each in (polygons, states)]
        most_edges = sum(edges.table[1].shape[1] for edges in (graph.t2m, graph.pl2m, graph.a2m))
        for agents in self._runs(torch.full((graph.t2m.receivers,), self._costs.decoded_agent(most_edges))):
            t2m, pl2m, a2m = (_ending_at(edges, agents)[0] for edges in (graph.t2m, graph.pl2m, graph.a2m))
            polygon_rows, (pl2m,) = _with_own_sources(pl2m)
            state_rows, (t2m, a2m) = _with_own_sources(t2m, a2m)
            piece = replace(graph, t2m=t2m, pl2m=pl2m, a2m=a2m)
            use(self._network.decoder(piece, leaves[0][polygon_rows], leaves[1][state_rows]), agents)
        if torch.is_grad_enabled():
            gradients = [torch.zeros_like(each) if each.grad is None else each.grad for each in leaves]
            torch.autograd.backward([polygons, states], gradients)

    def _encode_map(self, graph: Graph) -> Tensor:
        at = self._network.encoder.map_encoder
        (mark, side), (kind, intersection) = graph.point_kinds.T, graph.polygon_kinds.T
        points = self._embed(at.x_pt_emb, graph.point_lengths, at.type_pt_emb(mark) + at.side_pt_emb(side))
        x: Tensor = at.x_pl_emb(None, at.type_pl_emb(kind), at.int_pl_emb(intersection))
        for from_points, from_polygons in zip(at.pt2pl_layers, at.pl2pl_layers, strict=True):
            x = self._attend(from_points, x, points, graph.pt2pl, at.r_pt2pl_emb)
            x = self._attend(
                from_polygons, x, x, graph.pl2pl, at.r_pl2pl_emb, lambda at_: [at.type_pl2pl_emb(graph.link_types[at_])]
            )
        return x

    def _encode_agents(self, graph: Graph, polygons: Tensor) -> Tensor:
        at = self._network.encoder.agent_encoder
        x = self._embed(at.x_a_emb, graph.motion, at.type_a_emb(graph.state_types))
        for layer, states in enumerate(graph.layer_states):
            x = self._attend(at.t_attn_layers[layer], x, x, graph.t.first(states), at.r_t_emb)
            x = self._attend(at.pl2a_attn_layers[layer], x, polygons, graph.pl2a.first(states), at.r_pl2a_emb)
            x = self._attend(at.a2a_attn_layers[layer], x, x, graph.a2a.first(states), at.r_a2a_emb)
        return x

    def _embed(self, fourier: Fourier, values: Tensor, extra: Tensor) -> Tensor:
        def embed(rows: slice) -> Tensor:
            return _recomputed(lambda own: fourier(values[rows], own), extra[rows])

        each_bytes = self._costs.embedding(values.shape[1]) + self._costs.gradient
        return torch.cat([extra[:0], *map(embed, self._runs(torch.full((len(values),), each_bytes)))])

    def _attend(
        self,
        layer: nn.Module,
        x: Tensor,
        sources: Tensor,
        edges: Edges,
        fourier: Fourier,
        extra: Callable[[slice], list[Tensor]] = lambda _: [],
    ) -> Tensor:
        def attend(rows: slice) -> Tensor:
            def compute(receivers: Tensor, all_sources: Tensor) -> Tensor:
                own, span = _ending_at(edges, rows)
                source_rows, (own,) = _with_own_sources(own)
                embedding = fourier(own.values, *extra(span))
                updated: Tensor = layer(receivers, all_sources.index_select(0, source_rows), own, embedding)
                return updated

            return _recomputed(compute, x[rows], sources)

        costs, counts = self._costs, torch.bincount(edges.receiver, minlength=edges.receivers).cpu()
        edge_bytes = costs.embedding(edges.values.shape[1]) + costs.message + costs.gradient + 2 * costs.source
        return torch.cat([x[:0], *map(attend, self._runs(counts * edge_bytes + costs.row))])

    def _runs(self, row_bytes: Tensor) -> Iterator[slice]:
        """Runs of rows that fit in a piece."""
        ends, first = row_bytes.cumsum(dim=0), 0
        while first < len(ends):
            end = int(torch.searchsorted(ends, ends[first] - row_bytes[first] + self._piece_bytes, right=True))
            yield slice(first, first := max(end, first + 1))


def _ending_at(edges: Edges, rows: slice) -> tuple[Edges, slice]:
    """The edges that end at these receivers, and where they lie among all."""
    span = slice(*(int(torch.searchsorted(edges.receiver, row)) for row in (rows.start, rows.stop)))
    return Edges(
        edges.source[span], edges.receiver[span] - rows.start, edges.values[span], rows.stop - rows.start
    ), span


def _with_own_sources(*edge_sets: Edges) -> tuple[Tensor, list[Edges]]:
    """The sources that the edges use, and the edges with their sources counted among those."""
    rows, places = torch.unique(torch.cat([edges.source for edges in edge_sets]), return_inverse=True)
    sources = places.split([len(edges.source) for edges in edge_sets])
    return rows, [replace(edges, source=source) for edges, source in zip(edge_sets, sources, strict=True)]
