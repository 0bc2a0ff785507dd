"""The operators that are functions of the package."""

from ._C import functions as _operators

globals().update(_operators)
__all__ = list(_operators)
