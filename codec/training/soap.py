"""SOAP (Vyas et al., 2024): Adam in the eigenbasis of each weight matrix's gradient covariances.

On networks as small as ours it costs little more than Adam for a step, and needs far fewer steps.
"""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

MOMENTUM, SQUARES, COVARIANCE = 0.95, 0.99, 0.99  # decay rates
REFRESH = 40  # steps between updates of the bases


class Soap(torch.optim.Optimizer):
    def __init__(self, parameters: Iterable[Tensor], decay: float) -> None:
        super().__init__(parameters, {"lr": 0.0, "decay": decay})

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for parameter in group["params"]:
                if parameter.grad is not None:
                    direction = _direction(self.state[parameter], parameter.grad.reshape(len(parameter), -1))
                    parameter.mul_(1 - group["lr"] * group["decay"])
                    parameter.sub_(direction.view(parameter.shape), alpha=group["lr"])


def _direction(state: dict[str, Any], gradient: Tensor) -> Tensor:
    if not state:
        state.update(count=0, mean=torch.zeros_like(gradient), squares=torch.zeros_like(gradient))
        state["bases"] = [torch.eye(size, device=gradient.device) for size in gradient.shape]
        state["covariances"] = [torch.zeros_like(basis) for basis in state["bases"]]
    count = state["count"] = state["count"] + 1
    for covariance, side in zip(state["covariances"], (gradient, gradient.T), strict=True):
        covariance.addmm_(side, side.T, beta=COVARIANCE)
    if count % REFRESH == 0 or count in (2, 10):
        _refresh_bases(state)
    left, right = state["bases"]
    rotated = left.T @ gradient @ right
    state["mean"].lerp_(gradient, 1 - MOMENTUM)
    state["squares"].lerp_(rotated * rotated, 1 - SQUARES)
    scaled = left.T @ state["mean"] @ right / (state["squares"].sqrt() + 1e-12)
    return left @ scaled @ right.T * ((1 - SQUARES**count) ** 0.5 / (1 - MOMENTUM**count))


def _refresh_bases(state: dict[str, Any]) -> None:
    """One step of orthogonal iteration, with the second moments carried into the new bases."""
    for axis, (covariance, basis) in enumerate(zip(state["covariances"], state["bases"], strict=True)):
        product = covariance @ basis / (covariance.trace() + 1e-30) + 1e-7 * basis
        order = (basis * product).sum(0).argsort(descending=True)
        state["bases"][axis] = torch.linalg.qr(product[:, order])[0]
        overlap = (state["bases"][axis].T @ basis) ** 2
        state["squares"] = state["squares"] @ overlap.T if axis else overlap @ state["squares"]
