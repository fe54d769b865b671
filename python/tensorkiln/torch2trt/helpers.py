"""The functions that torch2trt gives to converters."""

from collections.abc import Sequence
from typing import Any

import torch

from tensorkiln._errors import InputError
from tensorkiln.torch2trt import trt
from tensorkiln.torch2trt.layers import DTYPES, TORCH_DTYPES, ITensor, Layer, choose
from tensorkiln.torch2trt.network import Network
from tensorkiln.torch2trt.shape_wrapping import IntWrapper


def get_arg(ctx: Any, name: str, pos: int, default: Any) -> Any:
    if name in ctx.method_kwargs:
        return ctx.method_kwargs[name]
    return ctx.method_args[pos] if pos < len(ctx.method_args) else default


def add_trt_constant(network: Network, tensor: torch.Tensor) -> ITensor:
    return network.add_constant(tensor.shape, tensor).get_output(0)


def add_missing_trt_tensors(network: Network, tensors: Sequence[Any]) -> list[ITensor]:
    """Numbers, and tensors with no `_trt`, become constants without leading axes of size 1."""
    are_sizes = all(isinstance(each, int) for each in tensors)
    dtypes = (each.dtype for each in tensors if torch.is_tensor(each))
    dtype = next(dtypes, torch.int64 if are_sizes else torch.float32)

    def convert(operand: Any) -> ITensor:
        if isinstance(operand, IntWrapper):
            return network.add_cast(operand._trt, torch_dtype_to_trt(dtype)).get_output(0)
        if isinstance(operand, int | float):
            exact = dtype.is_floating_point or (dtype != torch.bool and isinstance(operand, int))
            return add_trt_constant(
                network, torch.tensor([operand], dtype=dtype if exact else None)
            )
        if isinstance(known := getattr(operand, "_trt", None), ITensor):
            return known
        while operand.ndim > 1 and operand.shape[0] == 1:
            operand = operand[0]
        return add_trt_constant(network, operand)

    return list(map(convert, tensors))


def broadcast_trt_tensors(
    network: Network, trt_tensors: Sequence[ITensor], broadcast_ndim: int
) -> list[ITensor]:
    def with_rank(tensor: ITensor) -> ITensor:
        missing = broadcast_ndim - len(tensor.shape)
        return network.prepend_axes(tensor, missing).get_output(0) if missing > 0 else tensor

    return list(map(with_rank, trt_tensors))


def trt_(network: Network, *tensors: Any) -> ITensor | tuple[ITensor, ...]:
    converted = add_missing_trt_tensors(network, tensors)
    rank = max(getattr(each, "ndim", 1) for each in tensors)
    results = broadcast_trt_tensors(network, converted, rank)
    return results[0] if len(results) == 1 else tuple(results)


def torch_dim_resolve_negative(dim: int | Sequence[int], ndim: int) -> tuple[int, ...]:
    return tuple(axis + ndim * (axis < 0) for axis in ([dim] if isinstance(dim, int) else dim))


def torch_dim_to_trt_axes(dim: int | Sequence[int]) -> int:
    axes = {dim} if isinstance(dim, int) else set(dim)
    if any(axis < 0 for axis in axes):
        raise InputError(f"axes must not be negative, see torch_dim_resolve_negative; got {dim}")
    return sum(1 << axis for axis in axes)


def torch_dtype_to_trt(dtype: torch.dtype) -> Any:
    if dtype not in DTYPES:
        raise TypeError(f"TensorRT has no type for {dtype}")
    return DTYPES[dtype]


def torch_dtype_from_trt(dtype: Any) -> torch.dtype:
    if getattr(dtype, "name", None) not in TORCH_DTYPES:
        raise TypeError(f"PyTorch has no type for {dtype!r}")
    return TORCH_DTYPES[dtype.name]


def torch_device_to_trt(device: torch.device) -> Any:
    if device.type not in ("cuda", "cpu"):
        raise TypeError(f"TensorRT has no location for {device}")
    return trt.TensorLocation.DEVICE if device.type == "cuda" else trt.TensorLocation.HOST


def torch_device_from_trt(device: Any) -> torch.device:
    return torch.device(choose({"DEVICE": "cuda", "HOST": "cpu"}, device))


def set_layer_precision(ctx: Any, layer: Layer) -> None:
    """With `fp16_mode` the whole engine is in FP16, so the layer's result needs no cast."""
    if ctx.torch2trt_kwargs["fp16_mode"]:
        layer.precision = trt.float16
