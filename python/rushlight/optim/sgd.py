"""Stochastic gradient descent."""

from typing import Any

from .. import _C, _functions
from ..nn.modules._common import refuse
from .optimizer import Optimizer, _Params

__all__ = ["SGD"]


def _settings(group: dict[str, Any]) -> tuple[float, float, bool, float, float, bool]:
    return (
        group["lr"],
        group["weight_decay"],
        group["maximize"],
        group["momentum"],
        group["dampening"],
        group["nesterov"],
    )


class SGD(Optimizer):
    """Stochastic gradient descent, with momentum if asked."""

    def __init__(
        self,
        params: _Params,
        lr: float = 1e-3,
        momentum: float = 0,
        dampening: float = 0,
        weight_decay: float = 0,
        nesterov: bool = False,
        *,
        maximize: bool = False,
        foreach: bool | None = None,
        differentiable: bool = False,
        fused: bool | None = None,
    ) -> None:
        refuse(self, differentiable=differentiable)
        defaults = {
            "lr": lr,
            "momentum": momentum,
            "dampening": dampening,
            "weight_decay": weight_decay,
            "nesterov": nesterov,
        }
        defaults |= {"maximize": maximize, "differentiable": differentiable}
        # A step of no parameters checks the settings.
        _C.sgd_step([], _settings(defaults))
        super().__init__(params, {**defaults, "foreach": foreach, "fused": fused})

    def _update(self, group: dict[str, Any]) -> None:
        slots = []
        for param in group["params"]:
            if (grad := param.grad) is None:
                continue
            buffer = self.state[param].get("momentum_buffer") if group["momentum"] else None
            is_new = buffer is None and group["momentum"] != 0
            slots.append((param, grad, _functions.empty_like(param) if is_new else buffer, is_new))
        if slots:
            _C.sgd_step(slots, _settings(group))
        for param, _, buffer, is_new in slots:
            if is_new:
                self.state[param]["momentum_buffer"] = buffer
