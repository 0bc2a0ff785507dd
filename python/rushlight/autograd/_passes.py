"""Backward passes."""

from collections.abc import Iterable

from .. import _C, _functions
from .._C import Tensor

Tensors = Tensor | Iterable[Tensor]
Grads = Tensor | Iterable[Tensor | None] | None


def _listed(tensors: Tensors) -> list[Tensor]:
    return [tensors] if isinstance(tensors, Tensor) else list(tensors)


def _listed_grads(grads: Grads) -> list[Tensor | None]:
    return [] if grads is None else [grads] if isinstance(grads, Tensor) else list(grads)


def backward(
    tensors: Tensors,
    grad_tensors: Grads = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    *,
    inputs: Tensors | None = None,
) -> None:
    """Adds the gradient of ``tensors`` to ``grad`` of each leaf that they depend on, or of ``inputs`` alone."""
    chosen = None if inputs is None else _listed(inputs)
    if chosen == []:
        raise RuntimeError("backward: inputs cannot be empty")
    _C.backward(_listed(tensors), _listed_grads(grad_tensors), retain_graph, create_graph, chosen)


def grad(
    outputs: Tensors,
    inputs: Tensors,
    grad_outputs: Grads = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    only_inputs: bool = True,
    allow_unused: bool | None = None,
    *,
    materialize_grads: bool = False,
) -> tuple[Tensor, ...]:
    """The gradient of ``outputs`` with respect to each of ``inputs``.

    For an input that was not used it is ``None`` with ``allow_unused``, and zeros with ``materialize_grads``.
    """
    if not only_inputs:
        raise NotImplementedError("grad: only_inputs=False is not supported; use backward()")
    if materialize_grads and allow_unused is False:
        raise ValueError("grad: materialize_grads=True needs allow_unused to be True or None")
    inputs = _listed(inputs)
    grads = _C.grad(
        _listed(outputs),
        inputs,
        _listed_grads(grad_outputs),
        retain_graph,
        create_graph,
        bool(allow_unused or materialize_grads),
    )
    if materialize_grads:
        grads = [
            _functions.zeros_like(x, requires_grad=create_graph) if g is None else g
            for x, g in zip(inputs, grads, strict=True)
        ]
    return tuple(grads)
