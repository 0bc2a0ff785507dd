"""Tensors in the safetensors format, with the functions of ``safetensors.torch``."""

import os
from collections.abc import Mapping

from . import _C
from ._C import Tensor
from ._creation import DeviceLike

__all__ = ["load_file", "save_file"]


def save_file(
    tensors: Mapping[str, Tensor], filename: str | os.PathLike[str], metadata: Mapping[str, str] | None = None
) -> None:
    """Writes ``tensors``, whatever their strides. The file is replaced only once the new one is whole."""
    for name, value in tensors.items():
        if not isinstance(name, str) or not isinstance(value, Tensor):
            raise ValueError(f"{filename}: expected tensors under names, but {name!r} holds a {type(value).__name__}")
    _C.save_file(dict(tensors), filename, dict(metadata or {}))


def load_file(filename: str | os.PathLike[str], device: DeviceLike = "cpu") -> dict[str, Tensor]:
    """Reads the tensors of a file."""
    return {name: value.to(device) for name, value in _C.load_file(filename).items()}
