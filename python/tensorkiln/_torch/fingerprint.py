"""Compares what two exports of a model do."""

import itertools
from collections.abc import Iterator, Mapping
from typing import Any

import torch
from torch.fx import Node

from tensorkiln._torch.nodes import is_step, operator_key, value_of
from tensorkiln._torch.source import Capture

# Export leaves these out, or not, depending on sizes, where they give back their input.
_MAY_DO_NOTHING = {"alias", "contiguous", "expand", "reshape", "slice", "view"}


def first_difference(
    general: Capture, sizes: Mapping[Any, int], specific: Capture
) -> tuple[Capture, Node] | None:
    """The first node at which `general`, with its symbols at `sizes`, departs from `specific`."""
    for ours, theirs in itertools.zip_longest(_steps(general, sizes), _steps(specific, {})):
        if ours[1] != theirs[1]:
            return (specific, theirs[0]) if is_step(theirs[0]) else (general, ours[0])
    if general.signature.to_json() != specific.signature.to_json():
        return general, general.program.graph.output_node()
    return None


def _steps(capture: Capture, sizes: Mapping[Any, int]) -> Iterator[tuple[Node, str]]:
    """Each step and then the output, as text in which nodes are named by their order."""
    program = capture.program
    names: dict[Node, str] = {}

    def describe(item: Any) -> Any:
        if isinstance(item, Node):
            return names.get(item) or describe(value_of(item))
        if isinstance(item, torch.Tensor):
            return item.dtype, describe(item.shape)
        if isinstance(item, torch.SymInt | torch.SymFloat | torch.SymBool):
            value = item.node.expr.subs(sizes)
            return str(value) if value.free_symbols else item.node.pytype(value)
        if isinstance(item, Mapping):
            return {key: describe(value) for key, value in item.items()}
        return [describe(part) for part in item] if isinstance(item, tuple | list) else item

    placeholders = program.graph.find_nodes(op="placeholder")
    for spec, node in zip(program.graph_signature.input_specs, placeholders, strict=True):
        names[node] = spec.target or node.name
        constant = program.constants.get(names[node])
        if isinstance(constant, torch.Tensor):  # The model may have made it from a size.
            names[node] += f" {hash(repr(constant.tolist()))}"

    count = itertools.count()
    for node in program.graph.nodes:
        value = value_of(node)
        if node.op == "output":
            yield node, repr(describe(node.args))
        elif node.op == "call_function" and (is_step(node) or isinstance(value, torch.Tensor)):
            key = operator_key(node.target)
            operand = node.args[0] if node.args else None
            may_do_nothing = key.removeprefix("aten::").partition(".")[0] in _MAY_DO_NOTHING
            if may_do_nothing and describe(value) == describe(value_of(operand)):
                names[node] = describe(operand)
            else:
                yield node, repr([key, describe(node.args), describe(node.kwargs), describe(value)])
                names[node] = f"%{next(count)}"
