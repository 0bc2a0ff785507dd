"""The tensors that modules train."""

from typing import Self

from .. import _C, _functions
from .._C import Tensor

__all__ = ["Parameter"]


class Parameter(Tensor):
    """A leaf that shares the memory of ``data``. As an attribute of a module, it is one of that module's parameters."""

    def __new__(cls, data: Tensor | None = None, requires_grad: bool = True) -> Self:
        return _C.make_subclass(cls, _functions.empty(0) if data is None else data, requires_grad)

    def __repr__(self) -> str:
        return "Parameter containing:\n" + _C.describe(self)


_C.set_parameter_class(Parameter)
