"""Derives from each sample its variants in dtype and layout."""

import functools
import math
import zlib
from dataclasses import dataclass, replace

import numpy as np

from .layouts import LAYOUTS, applies, place, repeated
from .samples import ALL, FLOATS, Op, Sample

# From this many elements a sample is there to cross the kernels' block and threading limits, and gets fewer variants.
LARGE = 4000


@dataclass(frozen=True)
class Case:
    op: Op
    sample: Sample
    dtype: str
    layout: str = "contiguous"
    # Whether only the first tensor has the layout.
    first_only: bool = False
    # Whether the tensors hold the values that they would have in the layout, but lie row-major.
    packed: bool = False
    # Whether arguments that are described alike are one tensor, as in `x * x`.
    shared: bool = False

    @property
    def is_large(self):
        return self.sample.size >= LARGE

    @property
    def is_smooth(self):
        """Whether no value lies on a kink, a tie or a pole."""
        chosen = (array.kind in ("ties", "given", "special") for array in self.sample.arrays if array.dtype is None)
        has_nan = any(isinstance(it, float) and math.isnan(it) for it in self.sample.args)
        return self.layout != "expanded" and not any(chosen) and not has_nan

    @property
    def values(self):
        return [it.view(it.buffer) for it in map(self.argument, range(len(self.sample.arrays)))]

    def layout_of(self, position):
        # A tensor that is written must not overlap itself, and distinct indices must stay so.
        is_unique = (position == 0 and self.op.writes) or self.sample.arrays[position].kind == "distinct"
        is_unique |= position in self.op.updates
        is_plain = (position > 0 and self.first_only) or (self.layout == "expanded" and is_unique)
        return "contiguous" if is_plain else self.layout

    def origin(self, position):
        """The position of the first argument that is the same tensor."""
        arrays = self.sample.arrays
        if not self.shared or arrays[position].kind not in ("t", "positive") or arrays[position].constant:
            return position
        return next(at for at, it in enumerate(arrays) if repr(it) == repr(arrays[position]) and not it.constant)

    def argument(self, position):
        position = self.origin(position)
        return _argument(self.sample, position, self.dtype, self.layout_of(position), self.packed)

    def cotangent(self, index, shape, dtype):
        return _cotangent(index, shape, dtype, self.layout, self.packed)

    def __str__(self):
        return (
            f"{self.op}({self.sample}) {self.dtype} {self.layout}"
            + " first" * self.first_only
            + " shared" * self.shared
        )


def _laid_out(values, layout, packed):
    return place(repeated(values) if layout == "expanded" else values, "contiguous" if packed else layout)


@functools.lru_cache(4096)
def _values(sample, position, dtype):
    rng = np.random.default_rng([zlib.crc32(repr(sample).encode()), position])
    return sample.arrays[position].draw(rng, dtype)


@functools.lru_cache(4096)
def _argument(sample, position, dtype, layout, packed):
    return _laid_out(_values(sample, position, dtype), layout, packed)


@functools.lru_cache(1024)
def _cotangent(index, shape, dtype, layout, packed):
    return _laid_out(np.random.default_rng(index).uniform(-1, 1, shape).astype(dtype), layout, packed)


def _variants(op, sample):
    plain = Case(op, sample, op.dtypes[0])
    yield plain
    if any(array.dtype is None for array in sample.arrays):
        dtypes = [dtype for dtype in FLOATS if dtype in op.dtypes] if plain.is_large else ALL
        yield from (replace(plain, dtype=dtype) for dtype in dtypes if dtype != plain.dtype)
    shared = replace(plain, shared=True)
    if not plain.is_large and any(shared.origin(at) != at for at in range(len(sample.arrays))):
        yield shared
    # Large samples meet their layouts in float32, which has the fast paths.
    base = replace(plain, dtype="float32") if plain.is_large and "float32" in op.dtypes else plain
    for layout in ("transposed", "gapped", "channels_last") if plain.is_large else LAYOUTS:
        if any(applies(layout, array.shape) for array in sample.arrays):
            yield replace(base, layout=layout)
            if layout in ("transposed", "channels_last") and len(sample.arrays) > 1:
                yield replace(base, layout=layout, first_only=True)


@functools.cache
def cases(op):
    """Every variant of the samples that are not bad input. In another dtype or layout, some are refused."""
    return [case for sample in op.samples if not sample.error for case in _variants(op, sample)]


def bad_cases(op):
    return [Case(op, sample, op.dtypes[0]) for sample in op.samples if sample.error]
