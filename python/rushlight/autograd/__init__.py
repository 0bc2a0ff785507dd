"""Reverse-mode differentiation."""

from . import graph
from ._passes import backward, grad
from .function import Function
from .grad_mode import enable_grad, no_grad, set_grad_enabled

__all__ = ["Function", "backward", "enable_grad", "grad", "graph", "no_grad", "set_grad_enabled"]
