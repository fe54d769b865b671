"""The `ctx.network` of converters. Each layer is spelled in PyTorch calls."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
import torch.nn.functional as F

from tensorkiln._errors import InputError, UnsupportedError
from tensorkiln.torch2trt.layers import ITensor, Layer

Function = Callable[..., Any]

_ELEMENTWISE: dict[str, Function] = {
    "SUM": torch.add,
    "PROD": torch.mul,
    "MAX": torch.maximum,
    "MIN": torch.minimum,
    "SUB": torch.sub,
    "DIV": lambda a, b: torch.div(a, b, rounding_mode=None if a.is_floating_point() else "trunc"),
    "POW": torch.pow,
    "FLOOR_DIV": torch.floor_divide,
    "AND": torch.logical_and,
    "OR": torch.logical_or,
    "XOR": torch.logical_xor,
    "EQUAL": torch.eq,
    "GREATER": torch.gt,
    "LESS": torch.lt,
}
_SAME_NAMES = "EXP LOG SQRT ABS NEG SIN COS TAN SINH COSH ASIN ACOS ATAN ASINH ACOSH ATANH"
_UNARY: dict[str, Function] = {
    **{
        name: getattr(torch, name.lower())
        for name in f"{_SAME_NAMES} CEIL FLOOR ERF SIGN ROUND".split()
    },
    "RECIP": torch.reciprocal,
    "NOT": torch.logical_not,
}
# Each takes x, alpha and beta.
_ACTIVATIONS: dict[str, Function] = {
    "RELU": lambda x, a, b: x.relu(),
    "SIGMOID": lambda x, a, b: x.sigmoid(),
    "TANH": lambda x, a, b: x.tanh(),
    "LEAKY_RELU": lambda x, a, b: F.leaky_relu(x, a),
    "ELU": lambda x, a, b: F.elu(x, a),
    "SELU": lambda x, a, b: F.elu(x, a) * b,
    "SOFTSIGN": lambda x, a, b: x / (1 + x.abs()),
    "SOFTPLUS": lambda x, a, b: F.softplus(x * b) * a,
    "CLIP": lambda x, a, b: x.clamp(a, b),
    "HARD_SIGMOID": lambda x, a, b: (x * a + b).clamp(0, 1),
    "SCALED_TANH": lambda x, a, b: (x * b).tanh() * a,
    "THRESHOLDED_RELU": lambda x, a, b: torch.where(x > a, x, 0),
}
_ALPHA_AND_BETA = {
    "LEAKY_RELU": (0.01, 0.0),
    "ELU": (1.0, 0.0),
    "SELU": (1.6732632423543772, 1.0507009873554805),
    "SOFTPLUS": (1.0, 1.0),
}
_REDUCTIONS: dict[str, Function] = {
    "SUM": lambda x, axis, keep: x.sum(axis, keep, dtype=x.dtype),
    "PROD": lambda x, axis, keep: x.prod(axis, keep, dtype=x.dtype),
    "MAX": torch.amax,
    "MIN": torch.amin,
    "AVG": torch.mean,
}


def _choose(table: dict[str, Any], member: Any) -> Any:
    name = getattr(member, "name", None)
    if name not in table:
        raise UnsupportedError(f"expected one of {', '.join(table)}; got {member!r}")
    return table[name]


def _axes(mask: int) -> list[int]:
    return [axis for axis in range(mask.bit_length()) if mask >> axis & 1]


class Network:
    def __init__(self, device: torch.device) -> None:
        self._device = device

    def __getattr__(self, name: str) -> Any:
        if name.startswith("add_"):
            raise UnsupportedError(
                f"network.{name} is not supported; remove the converter, or use tk.converter"
            )
        raise AttributeError(name)

    def _weights(self, weights: Any) -> torch.Tensor:
        return torch.as_tensor(weights, device=self._device).detach().clone()

    def _optional_weights(self, weights: Any) -> torch.Tensor | None:
        tensor = None if weights is None else self._weights(weights)
        return tensor if tensor is not None and tensor.numel() else None

    def add_constant(self, shape: Sequence[int], weights: Any) -> Layer:
        data = self._weights(weights).reshape(tuple(shape))
        return Layer([], lambda _: data)

    def add_identity(self, input: ITensor) -> Layer:
        return Layer([input], lambda _, x: x.clone())

    def add_elementwise(self, input1: ITensor, input2: ITensor, op: Any) -> Layer:
        function = _choose(_ELEMENTWISE, op)
        return Layer([input1, input2], lambda _, a, b: function(a, b))

    def add_unary(self, input: ITensor, op: Any) -> Layer:
        function = _choose(_UNARY, op)
        return Layer([input], lambda _, x: function(x))

    def add_activation(self, input: ITensor, type: Any) -> Layer:
        function = _choose(_ACTIVATIONS, type)
        alpha, beta = _ALPHA_AND_BETA.get(type.name, (0.0, 0.0))
        return Layer([input], lambda s, x: function(x, s.alpha, s.beta), alpha=alpha, beta=beta)

    def add_reduce(self, input: ITensor, op: Any, axes: int, keep_dims: bool) -> Layer:
        function = _choose(_REDUCTIONS, op)

        def reduce(layer: Layer, x: Any) -> Any:
            for axis in reversed(_axes(layer.axes)):
                x = function(x, axis, bool(layer.keep_dims))
            return x

        return Layer([input], reduce, axes=axes, keep_dims=keep_dims)

    def add_softmax(self, input: ITensor) -> Layer:
        def softmax(layer: Layer, x: Any) -> Any:
            if len(_axes(layer.axes)) != 1:
                raise InputError(f"a softmax needs a mask of one axis; got {layer.axes}")
            return x.softmax(_axes(layer.axes)[0])

        return Layer([input], softmax, axes=1 << max(0, len(input.shape) - 3))

    def add_shuffle(self, input: ITensor) -> Layer:
        def shuffle(layer: Layer, x: Any) -> Any:
            if layer.first_transpose is not None:
                x = x.permute(tuple(layer.first_transpose))
            if layer.reshape_dims is not None:  # A 0 copies the input's size.
                x = x.reshape([size or x.shape[at] for at, size in enumerate(layer.reshape_dims)])
            return x if layer.second_transpose is None else x.permute(tuple(layer.second_transpose))

        return Layer(
            [input], shuffle, first_transpose=None, reshape_dims=None, second_transpose=None
        )

    def add_slice(
        self, input: ITensor, start: Sequence[int], shape: Sequence[int], stride: Sequence[int]
    ) -> Layer:
        places = tuple(
            slice(first, first + count * step, step)
            for first, count, step in zip(start, shape, stride, strict=True)
        )
        return Layer([input], lambda _, x: x[places])

    def add_concatenation(self, inputs: Sequence[ITensor]) -> Layer:
        axis = max(0, len(inputs[0].shape) - 3)
        return Layer(inputs, lambda s, *pieces: torch.cat(pieces, s.axis), axis=axis)

    def add_padding_nd(
        self, input: ITensor, pre_padding: Sequence[int], post_padding: Sequence[int]
    ) -> Layer:
        pairs = list(zip(pre_padding, post_padding, strict=True))
        return Layer([input], lambda _, x: F.pad(x, [n for pair in pairs[::-1] for n in pair]))

    add_padding = add_padding_nd

    def add_matrix_multiply(self, input0: ITensor, op0: Any, input1: ITensor, op1: Any) -> Layer:
        turns = {"NONE": lambda x: x, "TRANSPOSE": lambda x: x.transpose(-1, -2)}
        left, right = _choose(turns, op0), _choose(turns, op1)
        return Layer([input0, input1], lambda _, a, b: left(a) @ right(b))

    def add_einsum(self, inputs: Sequence[ITensor], equation: str) -> Layer:
        return Layer(inputs, lambda _, *operands: torch.einsum(equation, *operands))

    def add_fully_connected(
        self, input: ITensor, num_outputs: int, kernel: Any, bias: Any = None
    ) -> Layer:
        weight = self._weights(kernel).reshape(num_outputs, -1)
        shift = self._optional_weights(bias)
        return Layer([input], lambda _, x: F.linear(x.flatten(-3), weight, shift)[..., None, None])

    def add_scale_nd(
        self,
        input: ITensor,
        mode: Any,
        shift: Any = None,
        scale: Any = None,
        power: Any = None,
        channel_axis: int = 1,
    ) -> Layer:
        """`(x * scale + shift) ** power`."""
        rest = input.shape[channel_axis:]
        shapes = {"UNIFORM": (), "CHANNEL": (-1, *[1] * len(rest[1:])), "ELEMENTWISE": rest}
        shape = _choose(shapes, mode)
        steps = [
            (function, weights.reshape(shape))
            for function, given, neutral in (
                (torch.mul, scale, 1),
                (torch.add, shift, 0),
                (torch.pow, power, 1),
            )
            if (weights := self._optional_weights(given)) is not None and (weights != neutral).any()
        ]

        def apply(_: Layer, x: Any) -> Any:
            for function, weights in steps:
                x = function(x, weights)
            return x

        return Layer([input], apply)

    def add_scale(
        self, input: ITensor, mode: Any, shift: Any = None, scale: Any = None, power: Any = None
    ) -> Layer:
        return self.add_scale_nd(input, mode, shift, scale, power, max(0, len(input.shape) - 3))

    def add_pooling_nd(self, input: ITensor, type: Any, window_size: Sequence[int]) -> Layer:
        is_max, rank = _choose({"MAX": True, "AVERAGE": False}, type), len(window_size)

        def pool(layer: Layer, x: Any) -> Any:
            window = tuple(window_size), tuple(layer.stride_nd), tuple(layer.padding_nd)
            if is_max:
                return getattr(F, f"max_pool{rank}d")(x, *window)
            counts_padding = not layer.average_count_excludes_padding
            return getattr(F, f"avg_pool{rank}d")(x, *window, count_include_pad=counts_padding)

        return Layer(
            [input],
            pool,
            stride_nd=(1,) * rank,
            padding_nd=(0,) * rank,
            average_count_excludes_padding=True,
        )

    def add_convolution_nd(
        self,
        input: ITensor,
        num_output_maps: int,
        kernel_shape: Sequence[int],
        kernel: Any,
        bias: Any = None,
    ) -> Layer:
        weight = self._weights(kernel).reshape(num_output_maps, -1, *kernel_shape)
        return self._convolution("conv", input, weight, bias)

    def add_deconvolution_nd(
        self,
        input: ITensor,
        num_output_maps: int,
        kernel_shape: Sequence[int],
        kernel: Any,
        bias: Any = None,
    ) -> Layer:
        channels = input.shape[-len(kernel_shape) - 1]
        weight = self._weights(kernel).reshape(channels, -1, *kernel_shape)
        return self._convolution("conv_transpose", input, weight, bias)

    def _convolution(self, name: str, input: ITensor, weight: torch.Tensor, bias: Any) -> Layer:
        rank, shift = weight.ndim - 2, self._optional_weights(bias)

        def convolve(layer: Layer, x: Any) -> Any:
            return getattr(F, f"{name}{rank}d")(
                x,
                weight,
                shift,
                stride=tuple(layer.stride_nd),
                padding=tuple(layer.padding_nd),
                dilation=tuple(layer.dilation_nd),
                groups=layer.num_groups,
            )

        ones = (1,) * rank
        return Layer(
            [input],
            convolve,
            stride_nd=ones,
            padding_nd=(0,) * rank,
            dilation_nd=ones,
            num_groups=1,
        )
