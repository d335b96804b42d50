"""What training lowers, and the errors that validation reports. Points whose truth is unknown count in neither."""

import torch
from torch import Tensor

from trajd.qcnet.network import Modes
from trajd.training.batches import Targets

_MOST_ACCELERATION_MPS2 = 4.0  # a path that bends or brakes harder is penalised


def _mean_known(values: Tensor, known: Tensor) -> Tensor:
    """Over the last axis."""
    return (values * known).sum(dim=-1) / known.sum(dim=-1)


def _at_last_known(values: Tensor, known: Tensor) -> Tensor:
    """From [agents][modes][future] to [agents][modes]."""
    last = (known * torch.arange(known.shape[1], device=known.device)).argmax(dim=1)
    return values.gather(2, last[:, None, None].expand(-1, values.shape[1], 1))[..., 0]


def _errors(points: Tensor, targets: Targets) -> Tensor:
    """[agents][modes]: the last known point's error and the mean error, averaged."""
    distances = ((points - targets.position[:, None]).square().sum(dim=-1) + 1e-3).sqrt()
    return (_at_last_known(distances, targets.known) + _mean_known(distances, targets.known[:, None])) / 2


def _kinks(points: Tensor, step_s: float) -> Tensor:
    """[agents]: changes of velocity that no vehicle could make, as where two pieces of a proposal meet."""
    change_mps = (points.diff(n=2, dim=2).square().sum(dim=-1) + 1e-8).sqrt() / step_s
    return (change_mps - _MOST_ACCELERATION_MPS2 * step_s).relu().sum(dim=2).mean(dim=1)


def agent_losses(modes: Modes, targets: Targets, step_s: float, slack: float) -> Tensor:
    """[agents]. The nearest mode learns from each future. The others get the share `slack`, so none goes unused."""
    proposed, refined = _errors(modes.proposal, targets), _errors(modes.position, targets)
    best, winner = refined.min(dim=1)
    won = torch.arange(len(winner), device=winner.device), winner
    loss = best + 0.6 * proposed.amin(dim=1) + slack * (proposed + refined).mean(dim=1)
    # A short future says little about which mode is right.
    loss = loss - 0.5 * modes.logit.log_softmax(dim=-1)[won] * targets.known.float().mean(dim=1)
    # The mode that wins most often need not be a good single guess, so the likeliest is also asked to be one.
    loss = loss + 0.3 * ((3 * modes.logit).softmax(dim=-1) * refined).sum(dim=1)
    loss = loss + 0.05 * (_kinks(modes.position, step_s) + _kinks(modes.proposal, step_s))

    scale, miss = modes.scale[won], (modes.position.detach()[won] - targets.position).abs()
    loss = loss + 0.15 * _mean_known((scale.log() + miss / scale).mean(dim=-1), targets.known)
    if modes.heading is not None and modes.proposed_heading is not None and modes.concentration is not None:
        proposed_off, off = (
            1 - (each[won] - targets.heading).cos() for each in (modes.proposed_heading, modes.heading)
        )
        concentration = modes.concentration[won]
        von_mises = concentration * off.detach() + torch.special.i0e(concentration).log()
        loss = loss + _mean_known(proposed_off + off + 0.15 * von_mises, targets.known)
    return loss


def final_errors(modes: Modes, targets: Targets) -> Tensor:
    """[agents][likeliest mode, best mode], in metres at the last known point."""
    errors = _at_last_known((modes.position - targets.position[:, None]).norm(dim=-1), targets.known)
    return torch.stack([errors.gather(1, modes.logit.argmax(dim=1, keepdim=True))[:, 0], errors.amin(dim=1)], dim=1)
