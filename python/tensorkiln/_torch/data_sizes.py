"""The sizes that depend on data, which export leaves as symbols with no formula."""

import functools
import operator
from collections.abc import Callable
from typing import Any

import torch
from torch.fx import Node

from tensorkiln._errors import UnsupportedError
from tensorkiln._native import Size
from tensorkiln._torch.nodes import named_arguments, operator_key, results_of, value_of
from tensorkiln._torch.sizes import Sizes, expression_of


def _elements(*tensors: torch.Tensor) -> Any:
    shape = torch.broadcast_shapes(*(x.shape for x in tensors))  # type: ignore[no-untyped-call]
    return functools.reduce(operator.mul, shape, 1)


def _largest_mask(indices: list[torch.Tensor | None]) -> Any:
    masks = [x for x in indices if x is not None and x.dtype in (torch.bool, torch.uint8)]
    return functools.reduce(torch.sym_max, map(_elements, masks))


# The operators whose converters find such a size, and the most that it can be, if that is known.
_LIMITS: dict[str, Callable[[dict[str, Any]], Any]] = {
    **dict.fromkeys(["aten::nonzero", "aten::_unique2"], lambda x: _elements(x["self"])),
    **dict.fromkeys(
        ["aten::unique_dim", "aten::unique_consecutive"],
        lambda x: _elements(x["self"]) if x["dim"] is None else x["self"].shape[x["dim"]],
    ),
    **dict.fromkeys(
        ["torchvision::nms", "tensorkiln::batched_nms"], lambda x: x["scores"].shape[0]
    ),
    "aten::masked_select": lambda x: _elements(x["self"], x["mask"]),
    "aten::index": lambda x: _largest_mask(x["indices"]),
    "aten::repeat_interleave": lambda x: None,
    "aten::bincount": lambda x: None,
}


def name_new_sizes(node: Node, sizes: Sizes) -> None:
    """Gives a name or a formula to each size that is first seen in the node's results."""
    for result in results_of(node):
        for size in result.shape if isinstance(result, torch.Tensor) else ():
            for symbol in sizes.new_symbols(size):
                _name(node, symbol, sizes)


def _name(node: Node, symbol: Any, sizes: Sizes) -> None:
    name = operator_key(node.target).partition(".")[0]
    arguments = torch.fx.node.map_arg(named_arguments(node), value_of)
    assert isinstance(arguments, dict)
    if name == "aten::slice" and expression_of(value_of(node).shape[arguments["dim"]]) == symbol:
        equal = sizes.asserted_equal(symbol)  # The converter checks it.
        sizes.define(symbol, _slice_length(arguments, sizes) if equal is None else equal)
    elif name in _LIMITS:
        limit = _LIMITS[name](arguments)
        sizes.declare(symbol, None if limit is None else sizes.size(limit))
    else:
        raise UnsupportedError("the size of its result depends on its operands' values")


def _slice_length(arguments: dict[str, Any], sizes: Sizes) -> Size:
    zero, one = Size(0), Size(1)
    length = sizes.size(arguments["self"].shape[arguments["dim"]])

    def place(index: Any, otherwise: Size) -> Size:
        if index is None or (isinstance(index, int) and index > 2**62):
            return otherwise if index is None else length
        given = sizes.size(index)
        return (given + length * (zero - given).max(zero).min(one)).min(length).max(zero)

    span = (place(arguments["end"], length) - place(arguments["start"], zero)).max(zero)
    step = sizes.size(arguments["step"])
    return (span + step - one) // step
