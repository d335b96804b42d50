"""QCNet's building blocks. Attributes are named as the checkpoint's tensors are."""

import math

import torch
from torch import Tensor, nn

from trajd.data.model_file import Hyper
from trajd.qcnet.graph import Edges


def _mlp(inputs: int, hidden: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(
        nn.Linear(inputs, hidden), nn.LayerNorm(hidden), nn.ReLU(inplace=True), nn.Linear(hidden, outputs)
    )


class Mlp(nn.Module):
    def __init__(self, hyper: Hyper, outputs: int) -> None:
        super().__init__()
        self.mlp = _mlp(hyper.hidden_dim, hyper.hidden_dim, outputs)

    def forward(self, x: Tensor) -> Tensor:
        y: Tensor = self.mlp(x)
        return y


class Fourier(nn.Module):
    def __init__(self, hyper: Hyper, values: int) -> None:
        super().__init__()
        hidden = hyper.hidden_dim
        if values:
            self.freqs = nn.Embedding(values, hyper.num_freq_bands)
        self.mlps = nn.ModuleList(_mlp(2 * hyper.num_freq_bands + 1, hidden, hidden) for _ in range(values))
        self.to_out = nn.Sequential(nn.LayerNorm(hidden), nn.ReLU(inplace=True), nn.Linear(hidden, hidden))

    def forward(self, values: Tensor | None, *extra: Tensor) -> Tensor:
        parts = [*extra, *(() if values is None else self.branches(values))]
        embedding: Tensor = self.to_out(sum(parts[1:], parts[0]))
        return embedding

    def branches(self, values: Tensor) -> list[Tensor]:
        """What each of the values adds to the sum."""
        values = values.to(self.freqs.weight.dtype)  # a graph holds float32, also for a network in float64
        parts = []
        for value, freqs, mlp in zip(torch.split(values, 1, dim=-1), self.freqs.weight, self.mlps, strict=True):
            phase = value * (2 * math.pi * freqs)
            parts.append(mlp(torch.cat([phase.cos(), phase.sin(), value], dim=-1)))
        return parts


Messages = tuple[Tensor, Tensor]  # keys and values


class Attention(nn.Module):
    def __init__(self, hyper: Hyper, bipartite: bool, has_edges: bool = True) -> None:
        super().__init__()
        hidden, inner = hyper.hidden_dim, hyper.num_heads * hyper.head_dim
        self.heads = (hyper.num_heads, hyper.head_dim)
        self.bipartite = bipartite
        self.to_q = nn.Linear(hidden, inner)
        self.to_k = nn.Linear(hidden, inner, bias=False)
        self.to_v = nn.Linear(hidden, inner)
        self.to_s = nn.Linear(hidden, inner)
        self.to_g = nn.Linear(inner + hidden, inner)
        self.to_out = nn.Linear(inner, hidden)
        self.ff_mlp = nn.Sequential(
            nn.Linear(hidden, 4 * hidden), nn.ReLU(), nn.Identity(), nn.Linear(4 * hidden, hidden)
        )
        self.attn_prenorm_x_src = nn.LayerNorm(hidden)
        self.attn_postnorm = nn.LayerNorm(hidden)
        self.ff_prenorm = nn.LayerNorm(hidden)
        self.ff_postnorm = nn.LayerNorm(hidden)
        if bipartite:
            self.attn_prenorm_x_dst = nn.LayerNorm(hidden)
        if has_edges:
            self.to_k_r = nn.Linear(hidden, inner, bias=False)
            self.to_v_r = nn.Linear(hidden, inner)
            self.attn_prenorm_r = nn.LayerNorm(hidden)

    def forward(self, x: Tensor, sources: Tensor, edges: Edges, embedding: Tensor) -> Tensor:
        """Updates the first rows of x, [rows][hidden]: as many as the edges have receivers."""
        x = x[: edges.receivers]
        keys, values = self._messages(sources, edges, embedding[: len(edges.source)])
        normed, queries = self._queries(x)
        scores = (queries.index_select(0, edges.receiver) * keys).sum(dim=-1)
        with torch.no_grad():
            peaks = scores.new_full(queries.shape[:2], -math.inf)
            peaks.scatter_reduce_(0, edges.receiver[:, None].expand_as(scores), scores, "amax")
        weights = (scores - peaks.index_select(0, edges.receiver)).exp()
        totals = torch.zeros_like(peaks).index_add(0, edges.receiver, weights)
        sums = torch.zeros_like(queries).index_add(0, edges.receiver, weights[..., None] * values)
        return self._update(x, normed, sums / totals.clamp(min=1e-30)[..., None])

    def shared_messages(self, sources: Tensor, edges: Edges, embedding: Tensor) -> Messages:
        """For to_modes, as padded tables [agents][heads][most edges][head_dim]."""
        cells, used = edges.table
        keys, values = (
            rows.new_zeros(used.numel(), *self.heads).index_copy_(0, cells, rows).view(*used.shape, *self.heads)
            for rows in self._messages(sources, edges, embedding)
        )
        return keys.transpose(1, 2).contiguous(), values.transpose(1, 2).contiguous()

    def to_modes(self, modes: Tensor, messages: Messages, edges: Edges) -> Tensor:
        """Updates [agents][modes][hidden] from edges that an agent's modes share."""
        # An agent with no edge attends to padding, whose values are zero.
        return self._dense(modes, messages, torch.where(edges.table[1], 0.0, -1e30)[:, None, None])

    def among_modes(self, modes: Tensor) -> Tensor:
        normed = self.attn_prenorm_x_src(modes)
        keys, values = (each(normed).unflatten(-1, self.heads).transpose(1, 2) for each in (self.to_k, self.to_v))
        return self._dense(modes, (keys, values), 0.0)

    def _dense(self, modes: Tensor, messages: Messages, bias: Tensor | float) -> Tensor:
        normed, queries = self._queries(modes)
        weights = (queries.transpose(1, 2) @ messages[0].transpose(2, 3) + bias).softmax(dim=-1)
        return self._update(modes, normed, (weights @ messages[1]).transpose(1, 2))

    def _queries(self, x: Tensor) -> tuple[Tensor, Tensor]:
        normed = self.attn_prenorm_x_dst(x) if self.bipartite else self.attn_prenorm_x_src(x)
        return normed, self.to_q(normed).unflatten(-1, self.heads) / math.sqrt(self.heads[1])

    def _messages(self, sources: Tensor, edges: Edges, embedding: Tensor) -> Messages:
        sources, embedding = self.attn_prenorm_x_src(sources), self.attn_prenorm_r(embedding)
        keys = self.to_k(sources).index_select(0, edges.source) + self.to_k_r(embedding)
        values = self.to_v(sources).index_select(0, edges.source) + self.to_v_r(embedding)
        return keys.unflatten(-1, self.heads), values.unflatten(-1, self.heads)

    def _update(self, x: Tensor, normed: Tensor, attended: Tensor) -> Tensor:
        attended = attended.flatten(-2)
        gate = self.to_g(torch.cat([attended, normed], dim=-1)).sigmoid()
        x = x + self.attn_postnorm(self.to_out(torch.lerp(attended, self.to_s(normed), gate)))
        updated: Tensor = x + self.ff_postnorm(self.ff_mlp(self.ff_prenorm(x)))
        return updated
