"""Questions about the nodes of an exported program."""

import operator
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch._ops import OpOverload
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind
from torch.fx import Graph, GraphModule, Node

#: For the operators of `stand_ins.py`, the keys of those that they stand in for.
STANDS_FOR: dict[str, str] = {}


def all_nodes(program: ExportedProgram) -> Iterator[Node]:
    """With those in the bodies of branches and loops."""
    for module in program.graph_module.modules():
        if isinstance(module, GraphModule):
            yield from module.graph.nodes


def results_of(node: Node) -> Sequence[Any]:
    value = value_of(node)
    return value if isinstance(value, tuple | list) else [value]


def value_of(argument: object) -> Any:
    """What export knows of an argument: a fake tensor, a symbolic number, or a constant."""
    return argument.meta.get("val") if isinstance(argument, Node) else argument


def input_nodes(program: ExportedProgram) -> list[Node]:
    """The user's tensor inputs, in order."""
    placeholders = program.graph.find_nodes(op="placeholder")
    return [
        node
        for spec, node in zip(program.graph_signature.input_specs, placeholders, strict=True)
        if spec.kind is InputKind.USER_INPUT and isinstance(value_of(node), torch.Tensor)
    ]


def is_step(node: Node) -> bool:
    """Whether the node computes tensors, and is no size arithmetic, check or selection."""
    if node.op != "call_function" or node.target is operator.getitem:
        return False
    value = value_of(node)
    return isinstance(value, torch.Tensor | tuple | list) or is_write(node)


def is_literal(constant: str) -> bool:
    """Whether export found no path in the model for the constant of that name."""
    return constant.rpartition(".")[2].startswith("lifted_tensor_")


def is_write(node: Node) -> bool:
    return isinstance(node.target, OpOverload) and node.target._schema.is_mutable


def operator_key(target: object) -> str:
    """Such as "aten::add.Tensor"."""
    if isinstance(target, OpOverload):
        key = f"{target._schema.name}.{target._overloadname}"
        return STANDS_FOR.get(key, key)
    return f"{getattr(target, 'namespace', 'python')}::{getattr(target, '__name__', target)}"


def named_arguments(node: Node) -> dict[str, Any]:
    """The arguments by the names in the operator's schema, with the defaults filled in."""
    assert isinstance(node.target, OpOverload)
    return {
        parameter.name: node.args[index]
        if index < len(node.args)
        else node.kwargs.get(parameter.name, parameter.default_value)
        for index, parameter in enumerate(node.target._schema.arguments)
    }


def live_nodes(graph: Graph) -> set[Node]:
    """The nodes that the results depend on, if no node writes to memory that another reads."""
    live = {graph.output_node()}
    for node in reversed(graph.nodes):
        if node in live:
            live.update(node.all_input_nodes)
    return live
