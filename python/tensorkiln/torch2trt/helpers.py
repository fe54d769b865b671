"""The functions that torch2trt gives to converters."""

from collections.abc import Sequence
from typing import Any

import torch

from tensorkiln._errors import InputError
from tensorkiln.torch2trt import trt
from tensorkiln.torch2trt.layers import DTYPES, ITensor, Layer
from tensorkiln.torch2trt.network import Network


def get_arg(ctx: Any, name: str, pos: int, default: Any) -> Any:
    if name in ctx.method_kwargs:
        return ctx.method_kwargs[name]
    return ctx.method_args[pos] if pos < len(ctx.method_args) else default


def add_trt_constant(network: Network, tensor: torch.Tensor) -> ITensor:
    return network.add_constant(tensor.shape, tensor).get_output(0)


def add_missing_trt_tensors(network: Network, tensors: Sequence[Any]) -> list[ITensor]:
    """Numbers, and tensors with no `_trt`, become constants without leading axes of size 1."""
    dtype = next((each.dtype for each in tensors if torch.is_tensor(each)), torch.float32)

    def convert(operand: Any) -> ITensor:
        if isinstance(operand, int | float):
            exact = dtype.is_floating_point or operand == int(operand)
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
        missing = (None,) * (broadcast_ndim - len(tensor.shape))
        return Layer([tensor], lambda _, x: x[missing]).get_output(0) if missing else tensor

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


def torch_dtype_to_trt(dtype: torch.dtype) -> trt.DataType:
    if dtype not in DTYPES:
        raise TypeError(f"TensorRT has no type for {dtype}")
    return DTYPES[dtype]


def torch_dtype_from_trt(dtype: Any) -> torch.dtype:
    for ours, theirs in DTYPES.items():
        if theirs.name == getattr(dtype, "name", None):
            return ours
    raise TypeError(f"PyTorch has no type for {dtype}")
