"""Logistic regression on a few inputs, with a Gaussian prior."""

import torch
from torch import Tensor

_STEPS = 15  # of Newton's method, at most
_CONVERGED = 1e-4  # a step in log odds, after which the error is about its square
_BIAS_SPREAD = 30.0  # of the shared bias: so wide that it only keeps a sample of one class finite
_OWN_BIAS_SPREAD = 0.45  # by which a group's bias strays from the shared one (tuned)


def logistic(
    inputs: Tensor,  # (n, G, D) in G groups, such as landmarks
    targets: Tensor,  # (n, G) bool
    weights: Tensor,  # (n, G) or (n, 1)
    prior: Tensor,  # (2, D): the slopes' mean and standard deviation
) -> tuple[Tensor, Tensor]:
    """The (D,) slopes that all groups share, and their (G,) biases."""
    x, prior = torch.cat([inputs, torch.ones_like(inputs[..., :1])], 2), prior.to(inputs)
    centre, spread = torch.cat([prior, prior.new_tensor([[0.0], [_BIAS_SPREAD]])], 1)
    shared, own = torch.zeros_like(centre), x.new_zeros(x.shape[1])
    odds = torch.zeros_like(x[..., 0])
    for _ in range(_STEPS):
        chance = odds.sigmoid()
        slope, bend = weights * (targets.to(x) - chance), weights * chance * (1 - chance)
        bent = x * bend[..., None]
        gradient = slope.flatten() @ x.flatten(0, 1) - (shared - centre) / spread**2
        curvature = bent.flatten(0, 1).T @ x.flatten(0, 1) + (spread**-2).diag()
        # The groups' own biases do not interact, so they are eliminated from the system.
        own_gradient, own_curvature = (
            slope.sum(0) - own / _OWN_BIAS_SPREAD**2,
            bend.sum(0) + _OWN_BIAS_SPREAD**-2,
        )
        coupling = bent.sum(0)
        scaled = coupling.T / own_curvature
        step = torch.linalg.solve(curvature - scaled @ coupling, gradient - scaled @ own_gradient)
        shared, own = shared + step, own + (own_gradient - coupling @ step) / own_curvature
        before, odds = odds, x @ shared + own
        if (odds - before).abs().max() < _CONVERGED:
            break
    return shared[:-1], shared[-1] + own
