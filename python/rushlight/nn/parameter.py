"""The tensors that modules train."""

from typing import Any, Self

from .. import _C, _functions, _tensor
from .._C import Tensor

__all__ = ["Parameter"]


class Parameter(Tensor):
    """A leaf that shares the memory of ``data``. As an attribute of a module, it is one of that module's parameters."""

    def __new__(cls, data: Tensor | None = None, requires_grad: bool = True) -> Self:
        return _C.make_subclass(cls, _functions.empty(0) if data is None else data, requires_grad)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        """Unlike another tensor's, a parameter's copy has no gradient."""
        return _tensor.copy_leaf(self, memo)

    def __repr__(self) -> str:
        return "Parameter containing:\n" + _C.describe(self)


_C.set_parameter_class(Parameter)
