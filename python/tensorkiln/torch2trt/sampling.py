"""TensorRT's slice and resize layers, in PyTorch calls."""

import math
from typing import Any

import torch
import torch.nn.functional as F
from torch.fx.experimental.symbolic_shapes import statically_known_true

from tensorkiln._errors import InputError, UnsupportedError
from tensorkiln.torch2trt import trt
from tensorkiln.torch2trt.layers import Function, choose, larger


def _reflect(places: torch.Tensor, size: int) -> torch.Tensor:
    period: int = larger(2 * size - 2, 1)
    return (size - 1) - ((size - 1) - places % period).abs()


def _clamp(places: torch.Tensor, size: int) -> torch.Tensor:
    return places.clamp(0, size - 1)


_BOUNDS: dict[str, Function | None] = {
    "STRICT_BOUNDS": None,
    "DEFAULT": None,
    "WRAP": torch.remainder,
    "CLAMP": _clamp,
    "FILL": _clamp,
    "REFLECT": _reflect,
}


def take_slice(layer: Any, x: torch.Tensor) -> torch.Tensor:
    _expect_rank(x, start=layer.start, shape=layer.shape, stride=layer.stride)
    bound = choose(_BOUNDS, layer.mode)
    for axis, run in enumerate(zip(layer.start, layer.shape, layer.stride, strict=True)):
        (start, count, step), size = run, x.shape[axis]
        if bound is None:
            x = _within_bounds(x, axis, start, count, step)
        elif not all(map(statically_known_true, (start == 0, count == size, step == 1))):
            places = torch.arange(count, device=x.device) * step + start
            inside = bound(places, size)
            x = x.index_select(axis, inside)
            if layer.mode.name == "FILL":
                fill = 0 if layer.fill is None else layer.fill.to(x.dtype).reshape(())
                x = torch.where(_along(places == inside, axis, x), x, fill)
    return x


def _within_bounds(x: torch.Tensor, axis: int, start: int, count: int, step: int) -> torch.Tensor:
    span = larger((count - 1) * abs(step) + 1, 0) if step not in (1, -1) else count
    first = start - span + 1 if step < 0 else start
    if first < 0 or first + span > x.shape[axis]:
        raise InputError(
            f"a slice of {count} from {start} by {step} leaves axis {axis}, of {x.shape[axis]}"
        )
    x = x.narrow(axis, first, span)
    if step == 0:
        return x.expand([count if each == axis else -1 for each in range(x.ndim)])
    return (x.flip(axis) if step < 0 else x)[(*[slice(None)] * axis, slice(None, None, abs(step)))]


def slice_sizes(layer: Any, sizes: list[Any]) -> list[Any]:
    (start,), (count,), (step,) = layer.start, layer.shape, layer.stride
    places = [start + index * step for index in range(count)]
    if not all(0 <= place < len(sizes) for place in places):
        raise UnsupportedError(f"a slice of a shape of {len(sizes)} sizes takes {places}")
    return [sizes[place] for place in places]


# Each takes the old size and the new, and gives (a, b, c): place `i` is read at `(a * i + b) / c`.
_MAPPINGS: dict[str, Function] = {
    "ALIGN_CORNERS": lambda old, new: (old - 1, 0, larger(new - 1, 1)),
    "ASYMMETRIC": lambda old, new: (old, 0, new),
    "HALF_PIXEL": lambda old, new: (2 * old, old - new, 2 * new),
}
_ROUNDINGS: dict[str, Function] = {
    "FLOOR": lambda top, bottom: top // bottom,
    "CEIL": lambda top, bottom: (top + bottom - 1) // bottom,
    "HALF_UP": lambda top, bottom: (2 * top + bottom) // (2 * bottom),
    "HALF_DOWN": lambda top, bottom: (2 * top + bottom - 1) // (2 * bottom),
}


def resize(layer: Any, x: torch.Tensor) -> torch.Tensor:
    if layer.shape is not None:
        _expect_rank(x, shape=layer.shape)
        sizes, scales = layer.shape, None
    elif layer.scales is not None:
        _expect_rank(x, scales=layer.scales)
        scales = layer.scales
        sizes = list(map(_scaled, x.shape, scales))
    else:
        raise InputError("a resize needs its shape, its scales or set_input(1, ...)")

    options = _interpolate_options(layer, x.ndim - 2)
    if options is not None and sizes[0] == x.shape[0] and sizes[1] == x.shape[1]:
        if scales is None:
            return F.interpolate(x, size=sizes[2:], **options)
        return F.interpolate(x, scale_factor=list(map(float, scales[2:])), **options)
    for axis, size in enumerate(sizes):
        if not statically_known_true(size == x.shape[axis]):
            x = _resize_axis(layer, x, axis, size)
    return x


def _scaled(size: int, scale: float) -> int:
    return size * int(scale) if scale == int(scale) else math.floor(size * scale)


def _interpolate_options(layer: Any, rank: int) -> dict[str, Any] | None:
    """None if `interpolate` cannot give this layer's result."""
    mode = choose(trt.InterpolationMode.__members__, layer.resize_mode).name
    mapping = choose(
        trt.ResizeCoordinateTransformation.__members__, layer.coordinate_transformation
    )
    if mode == "NEAREST":
        names = {("ASYMMETRIC", "FLOOR"): "nearest", ("HALF_PIXEL", "HALF_UP"): "nearest-exact"}
        name = names.get((mapping.name, layer.nearest_rounding.name))
        return {"mode": name} if name and 1 <= rank <= 3 else None
    names_by_rank = {1: "linear", 2: "bilinear", 3: "trilinear"}
    name = (names_by_rank if mode == "LINEAR" else {2: "bicubic"}).get(rank)
    if name is None or mapping.name == "ASYMMETRIC":
        return None
    return {"mode": name, "align_corners": mapping.name == "ALIGN_CORNERS"}


def _resize_axis(layer: Any, x: torch.Tensor, axis: int, new: int) -> torch.Tensor:
    old = x.shape[axis]
    slope, offset, bottom = choose(_MAPPINGS, layer.coordinate_transformation)(old, new)
    top = torch.arange(new, device=x.device) * slope + offset

    def read(places: torch.Tensor) -> torch.Tensor:
        return x.index_select(axis, _clamp(places, old))

    if layer.resize_mode.name == "NEAREST":
        return read(choose(_ROUNDINGS, layer.nearest_rounding)(top, bottom))
    if layer.resize_mode.name == "CUBIC":
        raise UnsupportedError(
            "a CUBIC resize must be of the last two of four axes, by HALF_PIXEL or ALIGN_CORNERS"
        )
    below = top // bottom
    share = _along(((top - below * bottom) / bottom).to(x.dtype), axis, x)
    return read(below) * (1 - share) + read(below + 1) * share


def _along(vector: torch.Tensor, axis: int, x: torch.Tensor) -> torch.Tensor:
    return vector.reshape(-1, *[1] * (x.ndim - axis - 1))


def _expect_rank(x: torch.Tensor, **settings: Any) -> None:
    for name, values in settings.items():
        if len(values) != x.ndim:
            raise InputError(
                f"{name} must have {x.ndim} values, the batch axis included; got {list(values)}"
            )
