"""TensorRT's convolution, deconvolution and pooling layers, in PyTorch calls."""

import math
from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F

from tensorkiln.torch2trt import trt
from tensorkiln.torch2trt.layers import choose, larger

_Pairs = list[tuple[Any, Any]]


def window_settings(rank: int) -> dict[str, Any]:
    """The members that these layers share, with their defaults."""
    return {
        "stride_nd": (1,) * rank,
        "pre_padding": (0,) * rank,
        "post_padding": (0,) * rank,
        "padding_mode": trt.PaddingMode.EXPLICIT_ROUND_DOWN,
    }


def pad(x: torch.Tensor, pairs: Sequence[tuple[Any, Any]], value: float = 0) -> torch.Tensor:
    """Pads the last axes. A negative amount crops."""
    return F.pad(x, [amount for pair in reversed(pairs) for amount in pair], value=value)


def convolve(layer: Any, x: torch.Tensor) -> Any:
    weight = layer.kernel.to(x.dtype).reshape(layer.num_output_maps, -1, *layer.kernel_size_nd)
    bias = None if layer.bias is None else layer.bias.to(x.dtype).flatten()
    pairs = _padding(layer, x, _extents(layer))
    if _rounds_up(layer):
        pairs = [(a, b + step - 1) for (a, b), step in zip(pairs, layer.stride_nd, strict=True)]
    amounts = _even(layer, pairs)
    if amounts is None:
        x, amounts = pad(x, pairs), [0] * len(pairs)
    function = getattr(F, f"conv{len(pairs)}d")
    return function(x, weight, bias, layer.stride_nd, amounts, layer.dilation_nd, layer.num_groups)


def deconvolve(layer: Any, x: torch.Tensor) -> Any:
    rank = len(layer.kernel_size_nd)
    maps = layer.num_output_maps // layer.num_groups
    weight = layer.kernel.to(x.dtype).reshape(-1, maps, *layer.kernel_size_nd)
    bias = None if layer.bias is None else layer.bias.to(x.dtype).flatten()
    overhangs = [size - step for size, step in zip(_extents(layer), layer.stride_nd, strict=True)]
    pairs = _split(layer, overhangs) if _is_same(layer) else _explicit(layer)
    function = getattr(F, f"conv_transpose{rank}d")
    options = {"stride": layer.stride_nd, "groups": layer.num_groups, "dilation": layer.dilation_nd}
    amounts = _even(layer, pairs)
    if amounts is not None:
        return function(x, weight, bias, padding=amounts, **options)
    cropped = pad(function(x, weight, **options), [(-a, -b) for a, b in pairs])
    return cropped if bias is None else cropped + bias.reshape(-1, *[1] * rank)


def pool(layer: Any, x: torch.Tensor, is_max: bool) -> Any:
    window, pairs = layer.window_size_nd, _padding(layer, x, layer.window_size_nd)
    function = getattr(F, f"{'max' if is_max else 'avg'}_pool{len(window)}d")

    def run(values: torch.Tensor, **options: Any) -> Any:
        return function(values, window, layer.stride_nd, ceil_mode=_rounds_up(layer), **options)

    amounts = _even(layer, pairs)
    # PyTorch pads by at most half a window.
    if amounts is not None and all(2 * a <= size for a, size in zip(amounts, window, strict=True)):
        counting = {} if is_max else {"count_include_pad": not layer.average_count_excludes_padding}
        return run(x, padding=amounts, **counting)
    if is_max:
        return run(pad(x, pairs, -math.inf))
    means = run(pad(x, pairs))
    if not layer.average_count_excludes_padding:
        return means
    return means / run(pad(x.new_ones(1, 1, *x.shape[-len(window) :]), pairs))[0]


def _extents(layer: Any) -> list[int]:
    sizes = zip(layer.kernel_size_nd, layer.dilation_nd, strict=True)
    return [(size - 1) * gap + 1 for size, gap in sizes]


def _is_same(layer: Any) -> bool:
    return bool(choose(trt.PaddingMode.__members__, layer.padding_mode).name.startswith("SAME"))


def _rounds_up(layer: Any) -> bool:
    return bool(layer.padding_mode.name == "EXPLICIT_ROUND_UP")


def _explicit(layer: Any) -> _Pairs:
    return list(zip(layer.pre_padding, layer.post_padding, strict=True))


def _padding(layer: Any, x: torch.Tensor, extents: Sequence[int]) -> _Pairs:
    if not _is_same(layer):
        return _explicit(layer)
    axes = zip(x.shape[-len(extents) :], extents, layer.stride_nd, strict=True)
    return _split(layer, [larger(e - 1 - (size - 1) % step, 0) for size, e, step in axes])


def _split(layer: Any, totals: Sequence[Any]) -> _Pairs:
    order = 1 if layer.padding_mode.name == "SAME_UPPER" else -1
    return [(total // 2, total - total // 2)[::order] for total in totals]


def _even(layer: Any, pairs: _Pairs) -> list[int] | None:
    """The amounts, if PyTorch's own argument can give them whatever the input's size."""
    if _is_same(layer) or any(a != b or a < 0 for a, b in pairs):
        return None
    return [amount for amount, _ in pairs]
