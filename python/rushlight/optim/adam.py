"""Adam and AdamW."""

from collections.abc import Mapping
from typing import Any

from .. import _C, _functions, _types
from ..nn.modules._common import refuse
from .optimizer import Optimizer, _Params

__all__ = ["Adam", "AdamW"]


def _settings(group: dict[str, Any]) -> tuple[float, float, bool, tuple[float, float], float, bool]:
    return (
        group["lr"],
        group["weight_decay"],
        group["maximize"],
        group["betas"],
        group["eps"],
        group["decoupled_weight_decay"],
    )


def _count(steps: float) -> _C.Tensor:
    return _functions.full((), steps, dtype=_types.DTYPES["float32"], device="cpu")


class Adam(Optimizer):
    """Adam. Weight decay joins the gradient, unless it is decoupled."""

    def __init__(
        self,
        params: _Params,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        amsgrad: bool = False,
        *,
        foreach: bool | None = None,
        maximize: bool = False,
        capturable: bool = False,
        differentiable: bool = False,
        fused: bool | None = None,
        decoupled_weight_decay: bool = False,
    ) -> None:
        refuse(self, capturable=capturable, differentiable=differentiable)
        defaults = {"lr": lr, "betas": betas, "eps": eps, "weight_decay": weight_decay, "amsgrad": amsgrad}
        defaults |= {
            "maximize": maximize,
            "foreach": foreach,
            "capturable": capturable,
            "differentiable": differentiable,
        }
        defaults |= {"fused": fused, "decoupled_weight_decay": decoupled_weight_decay}
        # A step of no parameters checks the settings.
        _C.adam_step([], _settings(defaults))
        super().__init__(params, defaults)

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        super().load_state_dict(state_dict)
        for group in self.param_groups:
            group["decoupled_weight_decay"] = isinstance(self, AdamW) or group.get("decoupled_weight_decay", False)
        for state in filter(None, map(self.state.get, self._params())):
            state["step"] = _count(float(state["step"]))

    def _update(self, group: dict[str, Any]) -> None:
        names = ("exp_avg", "exp_avg_sq", "max_exp_avg_sq") if group["amsgrad"] else ("exp_avg", "exp_avg_sq")
        slots = []
        for param in group["params"]:
            if (grad := param.grad) is None:
                continue
            state = self.state[param]
            if not state:
                state["step"] = _count(0)
                state.update({name: _functions.zeros_like(param) for name in names})
            slots.append((param, grad, state["step"], [state[name] for name in names]))
        if slots:
            _C.adam_step(slots, _settings(group))


class AdamW(Adam):
    """Adam with weight decay that shrinks the parameters directly."""

    def __init__(
        self,
        params: _Params,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 1e-2,
        amsgrad: bool = False,
        *,
        maximize: bool = False,
        foreach: bool | None = None,
        capturable: bool = False,
        differentiable: bool = False,
        fused: bool | None = None,
    ) -> None:
        super().__init__(
            params,
            lr,
            betas,
            eps,
            weight_decay,
            amsgrad,
            foreach=foreach,
            maximize=maximize,
            capturable=capturable,
            differentiable=differentiable,
            fused=fused,
            decoupled_weight_decay=True,
        )
