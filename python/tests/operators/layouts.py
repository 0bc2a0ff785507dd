"""Ways to lay an array out in a flat buffer."""

import math
from dataclasses import dataclass

import numpy as np

# PyTorch has no negative strides.
OURS_ONLY = ("reversed",)
LAYOUTS = ("transposed", "gapped", "offset", "expanded", "channels_last", *OURS_ONLY)


def applies(layout, shape):
    """Whether `layout` differs from the row-major one for this shape."""
    if layout == "channels_last":
        return len(shape) == 4
    return len(shape) >= {"transposed": 2, "offset": 0}.get(layout, 1)


def repeated(values):
    """The values that an expanded tensor can hold: the first slice, again and again."""
    return np.broadcast_to(values[:1], values.shape) if values.ndim else values


@dataclass
class Placed:
    """An array in a buffer whose other elements would spoil any result that read them."""

    buffer: np.ndarray
    shape: tuple
    strides: tuple
    offset: int

    def view(self, buffer):
        steps = [stride * buffer.itemsize for stride in self.strides]
        return np.lib.stride_tricks.as_strided(buffer[self.offset :], self.shape, steps)


def place(values, layout):
    shape = values.shape
    layout = layout if applies(layout, shape) else "contiguous"
    order = {"transposed": range(len(shape)), "channels_last": (1, 3, 2, 0)}.get(layout, range(len(shape))[::-1])
    strides, step, offset = [0] * len(shape), 2 if layout == "gapped" else 1, 3 if layout == "offset" else 0
    for dim in order:
        strides[dim] = step
        step = step * max(shape[dim], 1) + (layout == "gapped")
    size = offset + step
    if layout == "expanded":
        strides[0] = 0
    if layout == "reversed":
        strides, offset = [-stride for stride in strides], size - 1
    poison = {"f": math.nan, "b": True}.get(values.dtype.kind, 113)
    placed = Placed(np.full(size, poison, values.dtype), shape, tuple(strides), offset)
    placed.view(placed.buffer)[...] = values
    return placed
