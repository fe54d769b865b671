"""Ranges for the sizes that `torch.compile` has found to vary, so that they share engines."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch

from tensorkiln._shapes import Dim

# The first range ends here, and each later one at twice the end of the one before.
_FIRST_END = 8


class DynamicSizes:
    """`examples` are the graph's symbolic arguments, and `inputs` the places of the engine's."""

    def __init__(self, examples: Sequence[Any], inputs: Sequence[int]) -> None:
        #: For each argument, the symbol that it is, or those of its axes; None for other sizes.
        self._symbols: list[Any] = [
            list(map(_symbol, each.shape)) if torch.is_tensor(each) else _symbol(each)
            for each in examples
        ]
        #: For each symbol, an argument and an axis that have that size.
        self._axes = {
            symbol: (index, axis)
            for index in inputs
            for axis, symbol in enumerate(self._symbols[index] or ())
            if symbol is not None
        }

    def ranges_around(self, args: Sequence[Any]) -> dict[str, Dim]:
        sizes = {symbol: args[index].shape[axis] for symbol, (index, axis) in self._axes.items()}
        return {symbol: _range_around(symbol, size) for symbol, size in sizes.items() if size > 1}

    def describe(self, args: Sequence[Any], ranges: Mapping[str, Dim]) -> list[Any]:
        """Each argument's shape or value, with the ranges in place of their sizes."""
        if not ranges:
            return [each.shape if torch.is_tensor(each) else each for each in args]
        return [
            tuple(map(ranges.get, symbols, each.shape))
            if isinstance(symbols, list)
            else ranges.get(symbols, each)
            for each, symbols in zip(args, self._symbols, strict=True)
        ]

    def with_own_sizes(self, args: Sequence[Any], ranges: Mapping[str, Dim]) -> list[Any]:
        """The graph takes sizes as further arguments, which must follow the tensors."""
        sizes = {symbol: args[index].shape[axis] for symbol, (index, axis) in self._axes.items()}
        return [
            sizes[symbol] if isinstance(symbol, str) and symbol in ranges else each
            for each, symbol in zip(args, self._symbols, strict=True)
        ]


def _symbol(size: object) -> str | None:
    return (
        str(size.node.expr) if isinstance(size, torch.SymInt) and size.node.expr.is_Symbol else None
    )


def _range_around(name: str, size: int) -> Dim:
    """PyTorch gives sizes of 0 and 1 a graph of their own."""
    end = max(_FIRST_END, 1 << (size - 1).bit_length())
    return Dim(name, 2 if end == _FIRST_END else end // 2 + 1, end)
