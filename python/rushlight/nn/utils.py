"""Gradient clipping."""

from collections.abc import Iterable

from .. import _C
from .._C import Tensor
from ..autograd import no_grad
from ..autograd._passes import _listed

__all__ = ["clip_grad_norm_", "clip_grad_value_"]


def clip_grad_norm_(
    parameters: Tensor | Iterable[Tensor],
    max_norm: float,
    norm_type: float | str = 2.0,
    error_if_nonfinite: bool = False,
    foreach: bool | None = None,
) -> Tensor:
    """Scales the gradients so that their norm, as one vector, is at most ``max_norm``. Returns the norm before."""
    parameters = _listed(parameters)
    norm = _C.grad_norm(parameters, float(norm_type))
    if error_if_nonfinite and not norm.isfinite():
        raise RuntimeError(f"clip_grad_norm_: the total norm of order {norm_type} is non-finite: {norm.item()}")
    _C.clip_grads_with_norm(parameters, float(max_norm), norm)
    return norm


def clip_grad_value_(parameters: Tensor | Iterable[Tensor], clip_value: float, foreach: bool | None = None) -> None:
    """Limits each element of the gradients to within ``clip_value`` of zero."""
    with no_grad():
        for parameter in _listed(parameters):
            if parameter.grad is not None:
                parameter.grad.clamp_(-clip_value, clip_value)
