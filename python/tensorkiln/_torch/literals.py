"""Reads `torch.tensor([...])`. Export spells it as a constant, or with sizes in it as a stack."""

from collections.abc import Mapping
from typing import Any

import torch
from torch.fx import Graph, Node
from torch.utils import _pytree as pytree

from tensorkiln._torch.lowering import written_nodes
from tensorkiln._torch.nodes import value_of

aten = torch.ops.aten

_MOST_ELEMENTS = 64


def find_literals(graph: Graph, constants: Mapping[Node, torch.Tensor]) -> dict[Node, Any]:
    """The elements, as nested lists, of each such tensor and of the pieces that it is made from."""
    found: dict[Node, Any] = {}
    written = written_nodes(graph)
    for node in graph.find_nodes(op="call_function", target=aten.detach_.default):
        tensor = value_of(node)
        pieces: dict[Node, Any] = {}
        is_small = isinstance(tensor.numel(), int) and tensor.numel() <= _MOST_ELEMENTS
        if is_small and tensor.dtype != torch.bool and not tensor.is_complex():
            is_read = _read(node, tensor.dtype, constants, pieces)
            if is_read and written.isdisjoint(pieces):
                found |= pieces
    return found


def _read(
    node: Any, dtype: torch.dtype, constants: Mapping[Node, torch.Tensor], pieces: dict[Node, Any]
) -> bool:
    if value_of(node).dtype != dtype:
        return False
    if node.target is aten.lift_fresh_copy.default and node.args[0] in constants:
        pieces[node] = _plain(constants[node.args[0]])
    elif node.target is aten.scalar_tensor.default:
        number = value_of(node.args[0])
        is_fixed = isinstance(number, int | float)
        pieces[node] = (
            _plain(torch.tensor(number, dtype=dtype, device="cpu")) if is_fixed else number
        )
    elif node.target is aten.stack.default and len(node.args) == 1 and not node.kwargs:
        if not all(_read(each, dtype, constants, pieces) for each in node.args[0]):
            return False
        pieces[node] = [pieces[each] for each in node.args[0]]
    elif node.target in (aten.detach_.default, aten.to.device):
        if not _read(node.args[0], dtype, constants, pieces):
            return False
        pieces[node] = pieces[node.args[0]]
    return node in pieces


def _plain(tensor: torch.Tensor) -> Any:
    """A whole float may have been a size. Zero keeps its sign."""
    return pytree.tree_map_only(
        float, lambda each: int(each) if each and each.is_integer() else each, tensor.tolist()
    )
