"""How many bytes the forward and backward pass over a graph take, from its counts of edges and rows.

Each term counts the floats that qcnet/ keeps for the backward pass.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from trajd.data.model_file import Hyper
from trajd.qcnet.graph import Edges, Graph

# What one sample costs. The decoder pads each kind of edge to the most that any agent of the batch has.
SIZE = np.dtype([("unpadded", "i8"), ("agents", "i8"), ("widths", "i8", 3), ("resident", "i8"), ("host", "i8")])
Sizes = NDArray[Any]

_FLOAT_BYTES = 4 * 1.1  # with the gradients that are under way
_HOST_EDGE_BYTES = 120  # while graphs are built and joined


class Costs:
    def __init__(self, hyper: Hyper, gru_steps: int) -> None:
        hidden, inner, layers = hyper.hidden_dim, hyper.num_heads * hyper.head_dim, 2 * hyper.num_dec_layers
        calls = hyper.num_recurrent_steps + 1
        self._hyper = hyper
        self.row = _bytes(12 * hidden + 7 * inner + 8)  # a receiver of one attention layer
        self.source = _bytes(hidden + 2)
        self.message = _bytes(hidden + 3 * inner + 2 * hyper.num_heads + 2)  # an edge of one encoder layer
        self.gradient = _bytes(2 * inner)  # an edge of the layer that the backward pass is at
        self.decoder_edge = self.embedding(4) + layers * _bytes(hidden + 2 * inner + 2)
        self.decoder_source = layers * self.source
        self.cell = _bytes(layers * 2 * inner + hyper.num_dec_layers * calls * hyper.num_heads * hyper.num_modes)
        attending = calls * (3 * hyper.num_dec_layers + 1) * (self.row + _bytes(inner))
        summarising = gru_steps * (self.embedding(2 + hyper.output_head) + _bytes(9 * hidden))
        self.agent = hyper.num_modes * (attending + summarising + _bytes(40 * hyper.num_future_steps + 16 * hidden))

    def embedding(self, values: int) -> int:
        hyper = self._hyper
        return _bytes(values * 2 * (hyper.num_freq_bands + hyper.hidden_dim + 2) + 3 * hyper.hidden_dim + 2)

    def size_of(self, graph: Graph) -> tuple[Any, ...]:
        """A row of SIZE. `resident` is what stays while it is computed in pieces, and `host` what building it takes."""
        hyper = self._hyper
        points, polygons, states = len(graph.point_lengths), len(graph.polygon_kinds), len(graph.motion)
        of_map, of_agents = (graph.pt2pl, graph.pl2pl), (graph.t, graph.pl2a, graph.a2a)
        of_modes = (graph.t2m, graph.pl2m, graph.a2m)
        layers = [*of_map] * hyper.num_map_layers
        layers += [edges.first(rows) for rows in graph.layer_states for edges in of_agents]
        total = points * self.embedding(1) + polygons * self.embedding(0) + states * self.embedding(4)
        total += sum(len(edges.source) * self.embedding(edges.values.shape[1]) for edges in of_map + of_agents)
        total += sum(len(edges.source) * self.message + edges.receivers * self.row for edges in layers)
        total += max(len(edges.source) for edges in layers) * self.gradient
        total += (points * hyper.num_map_layers + (polygons + states) * hyper.num_agent_layers) * self.source
        total += (polygons + 2 * graph.layer_states[-1]) * self.decoder_source
        total += sum(len(edges.source) for edges in of_modes) * self.decoder_edge + graph.t2m.receivers * self.agent
        host = _HOST_EDGE_BYTES * sum(len(edges.source) for edges in of_map + of_agents + of_modes)
        host += polygons * (2 * graph.pl2a.receivers + 4 * polygons)
        rows = 4 * (points + polygons + states) + 2 * sum(edges.receivers for edges in layers)
        widths = [_width(edges) for edges in of_modes]
        return total + host, graph.t2m.receivers, widths, host + rows * self.source, host

    def whole(self, sizes: Sizes) -> int:
        """Of samples that are computed as one batch."""
        return int(sizes["unpadded"].sum() + sizes["agents"].sum() * sizes["widths"].max(axis=0).sum() * self.cell)

    def each(self, sizes: Sizes) -> NDArray[np.int64]:
        return np.asarray(sizes["unpadded"] + sizes["agents"] * sizes["widths"].sum(axis=1) * self.cell)

    def decoded_agent(self, edges: int) -> int:
        """At most, for one that has this many edges and shares no source."""
        return self.agent + edges * (self.decoder_edge + self.cell + 2 * self.decoder_source)

    def pack(self, sizes: Sizes, most_bytes: int) -> list[slice]:
        """Runs of samples that fit. One that is too large alone has a run of its own."""
        runs, first = [], 0
        for end in range(1, len(sizes) + 1):
            if end == len(sizes) or self.whole(sizes[first : end + 1]) > most_bytes:
                runs.append(slice(first, end))
                first = end
        return runs


def _bytes(floats: int) -> int:
    return round(floats * _FLOAT_BYTES)


def _width(edges: Edges) -> int:
    return int(np.bincount(edges.receiver.numpy(), minlength=1).max(initial=1))
