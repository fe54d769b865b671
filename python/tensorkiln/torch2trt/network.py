"""The `ctx.network` of converters. Each layer is spelled in PyTorch calls."""

import collections
import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F

from tensorkiln._errors import InputError, UnsupportedError
from tensorkiln.torch2trt import operations, sampling, trt, windows
from tensorkiln.torch2trt.layers import Function, ITensor, Layer, Run, choose
from tensorkiln.torch2trt.refusal import absent

Sizes = Sequence[int]

_MOST_AXES = 64


class Network:
    has_implicit_batch_dimension = False

    def __init__(self, device: torch.device) -> None:
        self.device = device
        #: The runs and the module's path of the call that is being converted.
        self.samples: list[Run] = []
        self.scope = ""
        self.layers: list[Layer] = []
        self._counts: collections.Counter[str] = collections.Counter()

    def __getattr__(self, name: str) -> Any:
        raise absent("network", name)

    @property
    def num_layers(self) -> int:
        return len(self.layers)

    def get_layer(self, index: int) -> Layer:
        return self.layers[index]

    def _add(
        self,
        kind: str,
        inputs: Sequence[ITensor],
        compute: Function,
        compute_sizes: Function | None = None,
        slots: Mapping[int, str] | None = None,
        **settings: Any,
    ) -> Layer:
        settings["name"] = f"{self.scope}:{self._counts[self.scope]}:{kind}:GPU"
        self._counts[self.scope] += 1
        layer = Layer(
            self.samples, trt.LayerType[kind], inputs, compute, compute_sizes, slots or {}, settings
        )
        self.layers.append(layer)
        return layer

    def _weights(self, weights: Any) -> torch.Tensor:
        if type(weights).__name__ == "Weights":
            weights = weights.numpy() if weights.size else ()
        if not torch.is_tensor(weights):  # A copy, because NumPy's strides may be negative.
            weights = np.array(weights, order="C")
        tensor = torch.as_tensor(weights, device=self.device).detach().clone()
        return tensor.float() if tensor.dtype == torch.float64 else tensor

    def _optional_weights(self, weights: Any) -> torch.Tensor | None:
        tensor = None if weights is None else self._weights(weights)
        return tensor if tensor is not None and tensor.numel() else None

    def add_constant(self, shape: Sizes, weights: Any) -> Layer:
        data = self._weights(weights).reshape(tuple(shape))
        # Read now, because export would take the values for data.
        numbers = data.flatten().tolist() if data.ndim <= 1 and data.numel() <= _MOST_AXES else None
        as_sizes = None if numbers is None else lambda _: numbers
        return self._add("CONSTANT", [], lambda _: data, as_sizes)

    def add_shape(self, input: ITensor) -> Layer:
        def shape(_: Any, x: Any) -> list[Any]:
            return list(x.shape)

        return self._add("SHAPE", [input], shape, shape)

    def add_identity(self, input: ITensor) -> Layer:
        return self._add("IDENTITY", [input], _same, _same)

    def add_cast(self, input: ITensor, to_type: Any) -> Layer:
        layer = self._add("CAST", [input], _same, _same)
        layer.set_output_type(0, to_type)
        return layer

    def add_elementwise(self, input1: ITensor, input2: ITensor, op: Any) -> Layer:
        function = choose(operations.ELEMENTWISE, op)

        def on_sizes(_: Any, a: list[Any], b: list[Any]) -> Any:
            pairs = zip(
                a * len(b) if len(a) == 1 else a, b * len(a) if len(b) == 1 else b, strict=True
            )
            return [choose(operations.SIZE_ELEMENTWISE, op)(*pair) for pair in pairs]

        return self._add("ELEMENTWISE", [input1, input2], lambda _, a, b: function(a, b), on_sizes)

    def add_unary(self, input: ITensor, op: Any) -> Layer:
        function = choose(operations.UNARY, op)
        return self._add(
            "UNARY",
            [input],
            lambda _, x: function(x),
            lambda _, sizes: map(choose(operations.SIZE_UNARY, op), sizes),
        )

    def add_activation(self, input: ITensor, type: Any) -> Layer:
        function = choose(operations.ACTIVATIONS, type)
        alpha, beta = operations.ALPHA_AND_BETA.get(type.name, (0.0, 0.0))
        return self._add(
            "ACTIVATION", [input], lambda s, x: function(x, s.alpha, s.beta), alpha=alpha, beta=beta
        )

    def add_parametric_relu(self, input: ITensor, slopes: ITensor) -> Layer:
        return self._add(
            "PARAMETRIC_RELU", [input, slopes], lambda _, x, a: torch.where(x >= 0, x, x * a)
        )

    def add_select(self, condition: ITensor, then_input: ITensor, else_input: ITensor) -> Layer:
        inputs = [condition, then_input, else_input]
        return self._add("SELECT", inputs, lambda _, *operands: torch.where(*operands))

    def add_reduce(self, input: ITensor, op: Any, axes: int, keep_dims: bool) -> Layer:
        function = choose(operations.REDUCTIONS, op)

        def reduce(layer: Any, x: Any) -> Any:
            for axis in reversed(_axes(layer.axes)):
                x = function(x, axis, bool(layer.keep_dims))
            return x

        def on_sizes(_: Any, sizes: list[Any]) -> list[Any]:
            return [functools.reduce(choose(operations.SIZE_ELEMENTWISE, op), sizes)]

        return self._add("REDUCE", [input], reduce, on_sizes, axes=axes, keep_dims=keep_dims)

    def add_softmax(self, input: ITensor) -> Layer:
        def softmax(layer: Any, x: Any) -> Any:
            axes = [_channel_axis(x)] if layer.axes is None else _axes(layer.axes)
            if len(axes) != 1:
                raise InputError(f"a softmax needs a mask of one axis; got {layer.axes}")
            return x.softmax(axes[0])

        return self._add("SOFTMAX", [input], softmax, axes=None)

    def add_shuffle(self, input: ITensor) -> Layer:
        return self._add(
            "SHUFFLE",
            [input],
            _shuffle,
            _shuffle_sizes,
            {1: "reshape_dims"},
            first_transpose=None,
            reshape_dims=None,
            second_transpose=None,
            zero_is_placeholder=True,
        )

    def prepend_axes(self, input: ITensor, count: int) -> Layer:
        """Not TensorRT's: a shuffle that needs no sizes."""
        return self._add("SHUFFLE", [input], lambda _, x: x[(None,) * count])

    def add_slice(self, input: ITensor, start: Sizes, shape: Sizes, stride: Sizes) -> Layer:
        return self._add(
            "SLICE",
            [input],
            sampling.take_slice,
            sampling.slice_sizes,
            {1: "start", 2: "shape", 3: "stride", 4: "fill"},
            start=start,
            shape=shape,
            stride=stride,
            fill=None,
            mode=trt.SampleMode.STRICT_BOUNDS,
        )

    def add_resize(self, input: ITensor) -> Layer:
        return self._add(
            "RESIZE",
            [input],
            sampling.resize,
            slots={1: "shape"},
            shape=None,
            scales=None,
            resize_mode=trt.InterpolationMode.NEAREST,
            coordinate_transformation=trt.ResizeCoordinateTransformation.ASYMMETRIC,
            nearest_rounding=trt.ResizeRoundMode.FLOOR,
        )

    def add_gather(self, input: ITensor, indices: ITensor, axis: int) -> Layer:
        return self._add(
            "GATHER",
            [input, indices],
            lambda s, x, places: x[(*[slice(None)] * s.axis, places.long()[None])].squeeze(s.axis),
            lambda _, sizes, places: [sizes[place] for place in places],
            axis=axis,
        )

    def add_concatenation(self, inputs: Sequence[ITensor]) -> Layer:
        return self._add(
            "CONCATENATION",
            inputs,
            lambda s, *xs: torch.cat(xs, _channel_axis(xs[0]) if s.axis is None else s.axis),
            lambda _, *pieces: [size for piece in pieces for size in piece],
            axis=None,
        )

    def add_padding_nd(self, input: ITensor, pre_padding: Sizes, post_padding: Sizes) -> Layer:
        def pad(layer: Any, x: Any) -> Any:
            pairs = zip(layer.pre_padding_nd, layer.post_padding_nd, strict=True)
            return windows.pad(x, list(pairs))

        return self._add(
            "PADDING", [input], pad, pre_padding_nd=pre_padding, post_padding_nd=post_padding
        )

    def add_matrix_multiply(self, input0: ITensor, op0: Any, input1: ITensor, op1: Any) -> Layer:
        for op in (op0, op1):
            choose(trt.MatrixOperation.__members__, op)
        return self._add("MATRIX_MULTIPLY", [input0, input1], _multiply, op0=op0, op1=op1)

    def add_einsum(self, inputs: Sequence[ITensor], equation: str) -> Layer:
        return self._add(
            "EINSUM",
            inputs,
            lambda s, *xs: torch.einsum(s.equation, *_alike(xs)),
            equation=equation,
        )

    def add_fully_connected(
        self, input: ITensor, num_outputs: int, kernel: Any, bias: Any = None
    ) -> Layer:
        weight = self._weights(kernel).reshape(num_outputs, -1)
        shift = self._optional_weights(bias)

        def connect(_: Any, x: Any) -> Any:
            offset = None if shift is None else shift.to(x.dtype).flatten()
            return F.linear(x.flatten(-3), weight.to(x.dtype), offset)[..., None, None]

        return self._add("FULLY_CONNECTED", [input], connect)

    def add_scale_nd(
        self,
        input: ITensor,
        mode: Any,
        shift: Any = None,
        scale: Any = None,
        power: Any = None,
        channel_axis: int | None = None,
    ) -> Layer:
        """`(x * scale + shift) ** power`."""
        steps = [
            (function, weights)
            for function, given, neutral in (
                (torch.mul, scale, 1),
                (torch.add, shift, 0),
                (torch.pow, power, 1),
            )
            if (weights := self._optional_weights(given)) is not None and (weights != neutral).any()
        ]

        def apply(layer: Any, x: Any) -> Any:
            rest = x.shape[_channel_axis(x) if layer.channel_axis is None else layer.channel_axis :]
            shapes = {"UNIFORM": (), "CHANNEL": (-1, *[1] * len(rest[1:])), "ELEMENTWISE": rest}
            for function, weights in steps:
                x = function(x, weights.to(x.dtype).reshape(choose(shapes, layer.mode)))
            return x

        return self._add("SCALE", [input], apply, mode=mode, channel_axis=channel_axis)

    def add_pooling_nd(self, input: ITensor, type: Any, window_size: Sizes) -> Layer:
        is_max = choose({"MAX": True, "AVERAGE": False}, type)
        return self._add(
            "POOLING",
            [input],
            functools.partial(windows.pool, is_max=is_max),
            window_size_nd=window_size,
            average_count_excludes_padding=True,
            **windows.window_settings(len(window_size)),
        )

    def _add_filter(
        self,
        kind: str,
        compute: Function,
        input: ITensor,
        num_output_maps: int,
        kernel_shape: Sizes,
        kernel: Any,
        bias: Any = None,
    ) -> Layer:
        return self._add(
            kind,
            [input],
            compute,
            slots={1: "kernel", 2: "bias"},
            num_output_maps=num_output_maps,
            kernel_size_nd=kernel_shape,
            kernel=self._weights(kernel),
            bias=self._optional_weights(bias),
            dilation_nd=(1,) * len(kernel_shape),
            num_groups=1,
            **windows.window_settings(len(kernel_shape)),
        )

    add_convolution_nd = functools.partialmethod(_add_filter, "CONVOLUTION", windows.convolve)
    add_deconvolution_nd = functools.partialmethod(_add_filter, "DECONVOLUTION", windows.deconvolve)

    # The forms for two axes, which differ in name only.
    add_convolution, add_deconvolution = add_convolution_nd, add_deconvolution_nd
    add_padding, add_pooling, add_scale = add_padding_nd, add_pooling_nd, add_scale_nd


def _same(_: Any, value: Any) -> Any:
    return value


def _axes(mask: int) -> list[int]:
    return [axis for axis in range(mask.bit_length()) if mask >> axis & 1]


def _channel_axis(x: torch.Tensor) -> int:
    """The axis that TensorRT's layers take by default."""
    return max(0, x.ndim - 3)


def _alike(tensors: Sequence[torch.Tensor]) -> list[torch.Tensor]:
    dtype = functools.reduce(torch.promote_types, (each.dtype for each in tensors))
    return [each.to(dtype) for each in tensors]


def _multiply(layer: Any, *operands: torch.Tensor) -> torch.Tensor:
    def matrix(x: torch.Tensor, op: Any, new_axis: int) -> torch.Tensor:
        if op.name == "VECTOR":
            return x.unsqueeze(new_axis)
        return x.transpose(-1, -2) if op.name == "TRANSPOSE" else x

    a, b = _alike(operands)
    product = matrix(a, layer.op0, -2) @ matrix(b, layer.op1, -1)
    product = product.squeeze(-2) if layer.op0.name == "VECTOR" else product
    return product.squeeze(-1) if layer.op1.name == "VECTOR" else product


def _shuffle(layer: Any, x: torch.Tensor) -> torch.Tensor:
    def permuted(x: torch.Tensor, order: Sizes | None) -> torch.Tensor:
        # TensorRT's own Permutation always has eight entries.
        return x if order is None else x.permute(*order[: x.ndim])

    x = permuted(x, layer.first_transpose)
    if layer.reshape_dims is not None:
        x = x.reshape(
            [
                x.shape[axis] if layer.zero_is_placeholder and size == 0 else size
                for axis, size in enumerate(layer.reshape_dims)
            ]
        )
    return permuted(x, layer.second_transpose)


def _shuffle_sizes(layer: Any, sizes: list[Any]) -> list[Any]:
    if len(layer.reshape_dims or ()) > 1:
        raise UnsupportedError("a shape tensor must have at most one axis")
    return sizes
