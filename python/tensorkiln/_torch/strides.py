"""Operators that address a tensor's memory. An engine chooses its own layouts, so they are made to
read a vector that has the elements where PyTorch had them.
"""

from collections.abc import Iterator

import torch
from torch.export import ExportedProgram
from torch.fx import Graph, Node

from tensorkiln._errors import UnsupportedError
from tensorkiln._torch.editing import Editor
from tensorkiln._torch.nodes import input_nodes, named_arguments, operator_key, value_of

aten = torch.ops.aten

_GAPS = "as_strided needs a tensor whose memory has no gaps or overlaps"


def addresses_memory(node: Node) -> bool:
    return operator_key(node.target).startswith("aten::as_strided")


def addressed_inputs(program: ExportedProgram) -> list[int]:
    """The inputs on whose strides such an operator's result depends."""
    deciding = {node for node in program.graph.nodes if addresses_memory(node)}
    # A result's strides follow those of its operands.
    for node in reversed(program.graph.nodes):
        if node in deciding:
            deciding.update(node.all_input_nodes)
    return [position for position, node in enumerate(input_nodes(program)) if node in deciding]


def unknowable_addresses(program: ExportedProgram) -> Iterator[tuple[Node, str]]:
    """The calls in a captured program that depend on more than an input's elements."""
    inputs = input_nodes(program)
    is_dense = all(value_of(inputs[each]).is_contiguous() for each in addressed_inputs(program))
    for node in filter(addresses_memory, program.graph.nodes):
        arguments = named_arguments(node)
        if not is_dense:
            yield node, "it depends on the inputs' strides, so export it with contiguous ones"
        elif arguments["storage_offset"] is not None and _owner(arguments["self"]) in inputs:
            yield node, "'storage_offset' counts in the caller's memory; clone() the input first"
        elif _memory_order(value_of(_owner(arguments["self"]))) is None:
            yield node, _GAPS


def resolve_addresses(graph: Graph) -> None:
    """Rewrites a lowered graph."""
    for node in [node for node in graph.nodes if addresses_memory(node)]:
        arguments = named_arguments(node)
        view, size, stride = (arguments[name] for name in ("self", "size", "stride"))
        owner = _owner(view)
        order = _memory_order(value_of(owner))
        if order is None:
            raise UnsupportedError(_GAPS)
        given = value_of(arguments["storage_offset"])
        first = value_of(owner).storage_offset()
        start = (value_of(view).storage_offset() if given is None else given) - first
        editor = Editor(node)
        ordered = editor.call(aten.permute.default, owner, order)
        memory = editor.call(aten.reshape.default, ordered, [-1])
        if "src" not in arguments:
            node.target = aten.as_strided.default
            node.args, node.kwargs = (memory, size, stride, start), {}
            continue
        written = editor.call_giving(
            value_of(memory), node.target, memory, arguments["src"], size, stride, start
        )
        layout = value_of(view).shape, value_of(view).stride()
        read = (written, *map(list, layout), value_of(view).storage_offset() - first)
        editor.replace(editor.call_giving(value_of(node), aten.as_strided.default, *read))


def _owner(view: Node) -> Node:
    """The node that gave the view its memory."""
    memory = value_of(view).untyped_storage()._cdata
    source = view.args[0] if view.op == "call_function" and view.args else None
    while isinstance(source, Node) and isinstance(value_of(source), list | tuple):
        source = source.args[0]
    value = value_of(source)
    is_shared = (
        isinstance(value, torch.Tensor)
        and value.untyped_storage()._cdata == memory
        and value.dtype == value_of(view).dtype
    )
    return _owner(source) if isinstance(source, Node) and is_shared else view


def _memory_order(tensor: torch.Tensor) -> list[int] | None:
    """The axes from the outermost, if the elements lie without gaps."""
    sizes, strides = ([_example(each) for each in row] for row in (tensor.shape, tensor.stride()))
    order = sorted(range(tensor.ndim), key=lambda axis: (strides[axis], sizes[axis]), reverse=True)
    expected = 1
    for axis in reversed(order):
        if sizes[axis] > 1 and strides[axis] != expected and 0 not in sizes:
            return None
        expected *= sizes[axis]
    return order


def _example(size: int | torch.SymInt) -> int:
    """A size that comes from data has no example, and any above 1 orders the axes alike."""
    if not isinstance(size, torch.SymInt):
        return size
    environment = size.node.shape_env
    has_new_name = hasattr(environment, "backed_var_to_val")
    known = size.node.expr.xreplace(
        environment.backed_var_to_val if has_new_name else environment.var_to_val
    )
    return int(known.xreplace(dict.fromkeys(getattr(known, "free_symbols", ()), 2)))
