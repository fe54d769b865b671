"""torch2trt's three sets of shapes as ranges."""

from collections.abc import Iterator, Sequence
from typing import Any

import torch

from tensorkiln._errors import InputError
from tensorkiln._shapes import Dim
from tensorkiln._structure import children
from tensorkiln._torch.source import resized
from tensorkiln.torch2trt.dataset import Dataset

RangesByPlace = dict[int, list[int | Dim]]


def ranges_for(
    dataset: Dataset, min_shapes: Any, max_shapes: Any, opt_shapes: Any, max_batch_size: int | None
) -> RangesByPlace:
    """Empty if no size varies. What is not given comes from the data."""
    example = dataset[0]

    def shapes(name: str, given: Any, from_data: Any) -> list[list[int]]:
        if given is None and len(dataset) == 1:
            return [list(tensor.shape) for tensor, _ in _pairs(example, example, name)]
        pairs = list(_pairs(example, from_data() if given is None else given, name))
        for tensor, shape in pairs:
            if not isinstance(shape, Sequence) or len(shape) != tensor.ndim:
                raise InputError(
                    f"{name} must give {tensor.ndim} sizes for an input; got {shape!r}"
                )
        return [list(shape) for _, shape in pairs]

    lows = shapes("min_shapes", min_shapes, dataset.min_shapes)
    highs = shapes("max_shapes", max_shapes, dataset.max_shapes)
    opts = shapes("opt_shapes", opt_shapes, dataset.median_numel_shapes)
    ranges: RangesByPlace = {}
    for place, (low, high, opt) in enumerate(zip(lows, highs, opts, strict=True)):
        if max_batch_size is not None and low:
            low[0], high[0] = 1, max_batch_size
        if not all(a <= b <= c for a, b, c in zip(low, opt, high, strict=True)):
            raise InputError(
                f"input {place} must have min <= opt <= max on each axis; got {low}, {opt}, {high}"
            )
        ranges[place] = [
            a if a == c else Dim(f"input_{place}_{axis}", a, c, opt=b)
            for axis, (a, b, c) in enumerate(zip(low, opt, high, strict=True))
        ]
    is_stated = lows != highs or min_shapes is not None or max_shapes is not None
    return ranges if is_stated else {}


def count_inputs(example: Any) -> int:
    return sum(1 for _ in _pairs(example, example, "inputs"))


def at_the_ends(
    examples: Sequence[torch.Tensor], ranges: RangesByPlace
) -> Iterator[list[torch.Tensor]]:
    """The examples at the least sizes and at the greatest, if any size varies."""
    varying = [
        {axis: dim for axis, dim in enumerate(ranges.get(place, ())) if isinstance(dim, Dim)}
        for place in range(len(examples))
    ]
    for end in ("min", "max") if any(varying) else ():
        yield [
            resized(example, {axis: getattr(dim, end) for axis, dim in dims.items()})
            for example, dims in zip(examples, varying, strict=True)
        ]


def _pairs(example: Any, nested: Any, name: str) -> Iterator[tuple[torch.Tensor, Any]]:
    """The example's tensors, in the engine's order, each with what is at its place in `nested`."""
    if isinstance(example, torch.Tensor):
        yield example, nested
        return
    parts, others = children(example) or {}, children(nested) or {}
    if isinstance(example, tuple | list) and isinstance(nested, tuple | list):
        others = dict(zip(parts, nested, strict=False))
    for key, part in parts.items():
        if key not in others and isinstance(part, torch.Tensor):
            raise InputError(f"{name} must nest like the inputs; it has nothing for {key!r}")
        yield from _pairs(part, others.get(key), name)
