"""The operators that are functions of ``nn.functional``."""

from .._C import functional as _operators

globals().update(_operators)
__all__ = list(_operators)
