"""How the weights follow their gradients."""

from __future__ import annotations

import copy
import math
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn

from rgbd_perception.training.precision import has_bfloat16
from rgbd_perception.training.recipe import Recipe

LEAST_RANK = 16
"""Muon takes layers with at least this many inputs and outputs. Stems, depthwise layers and gates stay with AdamW."""


def orthogonalized(matrices: Tensor) -> Tensor:
    """With every singular value brought near 1, by Newton-Schulz steps with the coefficients of Jordan et al., 2024."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalized(matrices.mT).mT
    x = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-12)
    x = x.bfloat16() if has_bfloat16(x.device.type) else x
    for _ in range(5):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return x.to(matrices.dtype)


class Muon(torch.optim.Optimizer):
    """Muon for convolutions, which torch's own refuses. A step is as large as AdamW's, so the same rates serve both."""

    MOMENTUM = 0.95

    def __init__(self, groups: Iterable[dict[str, Any]]) -> None:
        super().__init__(groups, {"lr": 0.0})

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            by_shape: dict[torch.Size, list[Tensor]] = defaultdict(list)  # Each shape takes its step in one go.
            for weight in group["params"]:
                if weight.grad is not None:
                    by_shape[weight.shape].append(weight)
                    if not self.state[weight]:
                        self.state[weight]["mean"] = torch.zeros_like(weight)
            for shape, weights in by_shape.items():
                gradients: list[Any] = [weight.grad for weight in weights]
                means = [self.state[weight]["mean"] for weight in weights]
                torch._foreach_lerp_(means, gradients, 1 - self.MOMENTUM)
                updates = orthogonalized(torch.stack(torch._foreach_lerp(gradients, means, self.MOMENTUM)).flatten(2))
                rate = group["lr"] * 0.2 * math.sqrt(max(updates.shape[1:]))
                torch._foreach_mul_(weights, 1 - group["lr"] * group["weight_decay"])
                torch._foreach_sub_(weights, updates.reshape(-1, *shape).unbind(), alpha=rate)


class MovingAverage(nn.Module):
    """Of a network's weights: short at first, and over about SPAN steps later. Torch's own takes a tenth of a step."""

    SPAN = 300

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.module = copy.deepcopy(network)
        self.register_buffer("n_averaged", torch.tensor(0))
        self._averages, self._latest = (
            [tensor for tensor in each.state_dict().values() if tensor.is_floating_point()]
            for each in (self.module, network)
        )

    def update(self) -> None:
        count = int(self.get_buffer("n_averaged").add_(1))
        torch._foreach_lerp_(self._averages, self._latest, 1.0 if count == 1 else max(1 / self.SPAN, 9 / (9 + count)))


def make_optimizers(task: nn.Module, recipe: Recipe) -> dict[str, torch.optim.Optimizer]:
    """By their names in a saved run. Each group has the `factor` on its learning rate. Layers at 0 are frozen here."""
    groups: dict[tuple[bool, float, bool], list[nn.Parameter]] = {}
    for name, module in task.named_modules():
        path = name.removeprefix("network.") + "."
        factor = next((f for start, f in recipe.rate_factors.items() if path.startswith(start + ".")), 1.0)
        if factor == 0:
            module.eval().requires_grad_(False)
        for weight in module.parameters(recurse=False):
            if weight.requires_grad:
                by_muon = recipe.optimizer == "muon" and weight.ndim > 1 and min(weight.shape[:2]) >= LEAST_RANK
                groups.setdefault((by_muon, factor, weight.ndim > 1), []).append(weight)
    adamw, muon = (
        [
            {"params": weights, "factor": factor, "weight_decay": recipe.weight_decay * decays}
            for (by_muon, factor, decays), weights in groups.items()
            if by_muon == wanted
        ]
        for wanted in (False, True)
    )
    optimizers: dict[str, torch.optim.Optimizer] = {"muon": Muon(muon)} if muon else {}
    return optimizers | {"optimizer": torch.optim.AdamW(adamw, betas=(0.9, 0.99), fused=True)}
