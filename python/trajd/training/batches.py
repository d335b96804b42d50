"""Joins the graphs of several samples into one, in which they do not see each other."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from trajd.qcnet.graph import Edges, Graph
from trajd.training.samples import Truth


@dataclass(frozen=True, eq=False)
class Targets:
    """A Truth, as tensors."""

    position: Tensor
    heading: Tensor
    known: Tensor

    def __getitem__(self, agents: slice) -> "Targets":
        return Targets(self.position[agents], self.heading[agents], self.known[agents])


def make_batch(samples: Sequence[tuple[Graph, Truth]], device: torch.device) -> tuple[Graph, Targets]:
    graphs, truths = zip(*samples, strict=True)
    columns = zip(*((truth.position, truth.heading, truth.known) for truth in truths), strict=True)
    targets = Targets(*(torch.from_numpy(np.concatenate(column)).to(device) for column in columns))
    return (graphs[0] if len(graphs) == 1 else _join(graphs)).to(device), targets


def _join(graphs: Sequence[Graph]) -> Graph:
    def joined(name: str) -> Tensor:
        return torch.cat([getattr(graph, name) for graph in graphs])

    def rows(counts: list[int]) -> Sequence[Tensor]:
        return torch.split(torch.arange(sum(counts)), counts)

    # The states that more layers compute must come first.
    layers = [(torch.arange(len(each.motion))[:, None] < torch.tensor(each.layer_states)).sum(dim=1) for each in graphs]
    order = (-torch.cat(layers)).argsort(stable=True)
    states = torch.split(order.argsort(), [len(graph.motion) for graph in graphs])
    points = rows([len(graph.point_lengths) for graph in graphs])
    polygons = rows([len(graph.polygon_kinds) for graph in graphs])
    agents = rows([graph.t2m.receivers for graph in graphs])

    def edges(name: str, sources: Sequence[Tensor], receivers: Sequence[Tensor]) -> Edges:
        parts: list[Edges] = [getattr(graph, name) for graph in graphs]
        source = torch.cat([places[part.source] for places, part in zip(sources, parts, strict=True)])
        receiver = torch.cat([places[part.receiver] for places, part in zip(receivers, parts, strict=True)])
        receiver, by_receiver = receiver.sort(stable=True)
        values = torch.cat([part.values for part in parts])
        return Edges(source[by_receiver], receiver, values[by_receiver], sum(part.receivers for part in parts))

    return Graph(
        point_lengths=joined("point_lengths"),
        point_kinds=joined("point_kinds"),
        polygon_kinds=joined("polygon_kinds"),
        pt2pl=edges("pt2pl", points, polygons),
        pl2pl=edges("pl2pl", polygons, polygons),
        link_types=joined("link_types"),
        motion=joined("motion")[order],
        state_types=joined("state_types")[order],
        layer_states=[sum(counts) for counts in zip(*(graph.layer_states for graph in graphs), strict=True)],
        t=edges("t", states, states),
        pl2a=edges("pl2a", polygons, states),
        a2a=edges("a2a", states, states),
        t2m=edges("t2m", states, agents),
        pl2m=edges("pl2m", polygons, agents),
        a2m=edges("a2m", states, agents),
    )
