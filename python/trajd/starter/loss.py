"""The starter model's loss function."""

import numpy as np
import torch
from torch import Tensor

from trajd.qcnet.network import Modes
from trajd.starter.batches import Batch

_STRIDE = 6  # steps; the modes are smooth, so the points between add nothing
_DYNAMICS_UNITS = (4.0, 0.8, 0.15)
_SHAPE_UNITS = (12.0, 5.0, 0.5, 0.5)


def _norm(vectors: Tensor) -> Tensor:
    return (vectors.square().sum(dim=-1) + 1e-3).sqrt()


def _sampled(points: Tensor) -> Tensor:
    return points[..., _STRIDE - 1 :: _STRIDE, :]


def _errors(points: Tensor, truth: Tensor) -> Tensor:
    """[agents][modes]: mostly the endpoint's error, and the mean error."""
    distances = _norm(_sampled(points) - truth[:, None])
    return 0.6 * distances[..., -1] + 0.4 * distances.mean(dim=-1)


def _off_lane(points: Tensor, shares: Tensor, batch: Batch) -> Tensor:
    """[agents]: how far the modes stray from the nearest open lane, whichever one the agent goes on to take."""
    points = points[:, :, 14::15].flatten(1, 2)
    nearest = torch.cdist(points.detach(), batch.route_points[..., :2]).min(dim=-1)
    route_point = batch.route_points.gather(1, nearest.indices[..., None].expand(-1, -1, 4))
    aside = ((points - route_point[..., :2]) * route_point[..., 2:]).sum(dim=-1)
    strays = ((1 + aside.square()).log() * (nearest.values < 15)).view(*shares.shape, -1).mean(dim=-1)
    return (strays * shares).sum(dim=-1) * batch.on_map


def _kinks(points: Tensor) -> Tensor:
    """[agents]: changes of velocity that no vehicle could make, as where two pieces of a proposal meet."""
    return ((points.diff(n=2, dim=2).square().sum(dim=-1) + 1e-6).sqrt() - 0.04).relu().sum(dim=2).mean(dim=1)


def batch_loss(outputs: tuple[Modes, Tensor, Tensor], batch: Batch, progress: float) -> Tensor:
    modes, dynamics, shapes = outputs
    truth = _sampled(batch.future)
    proposed, refined = _errors(modes.proposal, truth), _errors(modes.position, truth)
    winner = refined.argmin(dim=1)
    # Later on, the likeliest mode also claims futures that lie a little nearer to another. So the others spread out.
    favour = float(np.interp(progress, (0.3, 0.4, 0.52, 0.6), (0, 0.55, 0.55, 0.7)))
    best = (refined * (1 - favour * (modes.logit == modes.logit.amax(dim=1, keepdim=True)))).amin(dim=1)

    # Winner takes all: the future trains its nearest mode. The others get a small share, so that none goes unused.
    slack = torch.where(batch.parked, 0.3, 0.01 + 0.3 * max(0.0, 1 - progress / 0.05))
    loss = best + 0.6 * proposed.amin(dim=1) + slack * (proposed + refined).mean(dim=1)
    loss = loss - 0.5 * modes.logit.log_softmax(dim=-1).gather(1, winner[:, None])[:, 0]
    # The mode that wins most often need not be a good single guess, so the likeliest is also asked to be one.
    loss = loss + 0.25 * ((3 * modes.logit).softmax(dim=-1) * refined).sum(dim=1)
    # The smoothness terms start late, after the modes have spread over the turns.
    polish = min(max(progress - 0.25, 0.0) / 0.1, 1.0)
    # A mode that runs between two routes must move to one of them, or become unlikely.
    shares = (0.1 + 0.2 * polish) / refined.shape[1] + 0.6 * polish * modes.logit.softmax(dim=-1)
    loss = loss + _off_lane(modes.position, shares, batch) + _off_lane(modes.proposal, shares, batch)
    if polish:
        loss = loss + 0.5 * polish * (_kinks(modes.position) + _kinks(modes.proposal))

    rows = torch.arange(len(winner), device=winner.device)
    scale, miss = _sampled(modes.scale)[rows, winner], (_sampled(modes.position).detach()[rows, winner] - truth).abs()
    loss = loss + 0.15 * (scale.log() + miss / scale).mean(dim=(1, 2))

    auxiliary = (dynamics - batch.dynamics / dynamics.new_tensor(_DYNAMICS_UNITS)).abs().sum() / max(len(dynamics), 1)
    auxiliary = auxiliary + (shapes - batch.shapes / shapes.new_tensor(_SHAPE_UNITS)).abs().sum() / max(len(shapes), 1)
    total: Tensor = (loss * batch.weight).mean() + (0.05 + 0.45 * (1 - progress)) * auxiliary
    return total
