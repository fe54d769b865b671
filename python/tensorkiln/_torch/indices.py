"""Lets a tensor of rank 0 serve as an index or as the end of a slice, as in `x[i, :n]`.

PyTorch reads it as an integer, for which export would need its value. Given the tensor's `item()`
in its place, export keeps the value unknown.
"""

from collections.abc import Callable
from typing import Any

import torch


def index_by_numbers(function: Callable[..., Any], args: tuple[Any, ...]) -> Callable[..., Any]:
    """What to call in place of the function."""
    if function not in (torch.Tensor.__getitem__, torch.Tensor.__setitem__):
        return function
    items = args[1] if isinstance(args[1], tuple) else (args[1],)
    parts = [part for item in items for part in _parts(item)]
    plain = int | torch.SymInt | type(Ellipsis) | None
    if not any(map(_is_integer, parts)) or not all(
        _is_integer(part) or (isinstance(part, plain) and not isinstance(part, bool))
        for part in parts
    ):
        return function

    def call(tensor: torch.Tensor, _: object, *written: Any) -> torch.Tensor | None:
        view = tensor[tuple(map(_with_numbers, items))]
        if not written:
            return view
        view[...] = written[0]
        return None

    return call


def _parts(item: Any) -> tuple[Any, ...]:
    return (item.start, item.stop, item.step) if isinstance(item, slice) else (item,)


def _is_integer(part: object) -> bool:
    integers = (torch.int16, torch.int32, torch.int64)
    return isinstance(part, torch.Tensor) and part.dim() == 0 and part.dtype in integers


def _with_numbers(item: Any) -> Any:
    if isinstance(item, slice):
        return slice(*map(_with_numbers, _parts(item)))
    return item.item() if _is_integer(item) else item
