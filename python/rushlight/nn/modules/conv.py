"""Convolutions."""

from typing import Any, ClassVar

from ..._C import Tensor
from .. import functional as F, init
from ._common import Device, DType, Sizes, as_tuple, parameter, refuse, settings
from .module import Module

__all__ = ["Conv1d", "Conv2d"]


class _ConvNd(Module):
    _rank: ClassVar[int]

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: Sizes | str = 0,
        dilation: Sizes = 1,
        groups: int = 1,
        bias: bool = True,
        padding_mode: str = "zeros",
        device: Device = None,
        dtype: DType = None,
    ) -> None:
        super().__init__()
        refuse(self, padding_mode=padding_mode != "zeros" and padding_mode)
        name = type(self).__name__
        if groups <= 0 or in_channels % groups or out_channels % groups:
            raise ValueError(
                f"{name}: groups={groups} must divide in_channels={in_channels} and out_channels={out_channels}"
            )
        self.in_channels, self.out_channels, self.groups, self.padding_mode = (
            in_channels,
            out_channels,
            groups,
            padding_mode,
        )
        self.kernel_size, self.stride, self.dilation = (
            as_tuple(sizes, self._rank) for sizes in (kernel_size, stride, dilation)
        )
        self.padding: Any = padding if isinstance(padding, str) else as_tuple(padding, self._rank)
        if isinstance(padding, str) and (
            padding not in ("valid", "same") or (padding == "same" and set(self.stride) != {1})
        ):
            raise ValueError(
                f"{name}: padding={padding!r} with stride={stride}: expected 'valid', or 'same' with stride 1"
            )
        self.weight = parameter((out_channels, in_channels // groups, *self.kernel_size), device, dtype)
        self.register_parameter("bias", parameter(out_channels, device, dtype) if bias else None)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        init._weight_and_bias_(self.weight, self.bias)

    def extra_repr(self) -> str:
        defaults = {"padding": (0,) * self._rank, "dilation": (1,) * self._rank, "groups": 1}
        changed = " ".join(name for name, default in defaults.items() if getattr(self, name) != default)
        bias = ", bias=False" if self.bias is None else ""
        return f"{self.in_channels}, {self.out_channels}, {settings(self, f'kernel_size stride {changed}')}{bias}"


class Conv1d(_ConvNd):
    """A convolution of ``[batch, channels, length]``."""

    _rank = 1

    def forward(self, input: Tensor) -> Tensor:
        return F.conv1d(input, self.weight, self.bias, self.stride, self.padding, self.dilation, self.groups)


class Conv2d(_ConvNd):
    """A convolution of ``[batch, channels, height, width]``."""

    _rank = 2

    def forward(self, input: Tensor) -> Tensor:
        return F.conv2d(input, self.weight, self.bias, self.stride, self.padding, self.dilation, self.groups)
