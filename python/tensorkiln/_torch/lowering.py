"""Brings an exported program down to pure operators that have converters.

PyTorch's own decomposition does that in full, but takes several times as long as the export. Most
models need none of it: their only writes are such as `relu_` on a value that nothing else sees.
"""

import functools
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from typing import Any

import torch
from torch._ops import OpOverload
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind
from torch.fx import Graph, Node
from torch.utils import _pytree as pytree

from tensorkiln._torch.nodes import (
    input_nodes,
    is_step,
    is_write,
    live_nodes,
    named_arguments,
    operator_key,
    value_of,
)
from tensorkiln._torch.origins import label_bodies, origin_being_traced, origin_of
from tensorkiln._torch.rewrites import needs_rewriting, rewrite
from tensorkiln._torch.size_stand_ins import SPELLINGS
from tensorkiln._torch.source import quietly
from tensorkiln._torch.stand_ins import DECOMPOSITIONS, needs_retracing, true_results

# These give a view or a copy, depending on their operand's strides.
_VIEW_OR_COPY = {"contiguous", "flatten", "ravel", "reshape", "reshape_as"}


def pure_key(node: Node) -> str:
    """The operator's key, with "aten::relu_.default" as "aten::relu.default"."""
    key = operator_key(node.target)
    return key.replace("_.", ".") if is_write(node) or key == "aten::detach_.default" else key


def lower(
    program: ExportedProgram,
    has_converter: Callable[[str], bool],
    whole: Collection[int] = (),
    refused: Collection[tuple[str, int]] = (),
) -> ExportedProgram:
    """A program in which each node can be read as the pure operator that `pure_key` names.

    What has no converter is decomposed as far as PyTorch can, but for the `whole` origins. So is an
    operator at an origin where its converter has `refused` it.
    """

    def stays(key: str, origin: int) -> bool:
        return origin in whole or (has_converter(key) and (key, origin) not in refused)

    live = live_nodes(program.graph)
    steps = [node for node in program.graph.nodes if is_step(node)]
    if (
        all(isinstance(node.target, OpOverload) for node in steps)
        and all(
            stays(pure_key(node), origin_of(node))
            and not (needs_retracing(node.target) or node.target in SPELLINGS)
            for node in steps
            if node in live
        )
        and all(has_converter(pure_key(node)) for node in steps if is_write(node))
        and _writes_are_private(program)
        and not needs_rewriting(program)
    ):
        return program

    def unless_it_stays(key: str, decompose: Callable[..., Any]) -> Callable[..., Any]:
        return lambda *args, **kwargs: (
            NotImplemented if stays(key, origin_being_traced()) else decompose(*args, **kwargs)
        )

    origins = {-2, *whole, *(origin for _, origin in refused)}  # The first stands for the rest.
    table = dict(_decompositions())
    for operator in list(table):
        key = operator_key(operator)
        if all(stays(key, origin) for origin in origins):
            del table[operator]
        elif any(stays(key, origin) for origin in origins):
            table[operator] = unless_it_stays(key, table[operator])
    with quietly(), true_results():
        lowered: ExportedProgram = program.run_decompositions(table | DECOMPOSITIONS | SPELLINGS)
    label_bodies(lowered.graph)
    if needs_rewriting(lowered):
        rewrite(lowered, whole)
    return lowered


@functools.cache
def _decompositions() -> dict[Any, Callable[..., Any]]:
    return torch.export.default_decompositions().materialize()


def can_decompose(node: Node) -> bool:
    return is_write(node) or node.target in _decompositions()


def weight_writes(program: ExportedProgram) -> Iterator[tuple[Node, str]]:
    """The nodes that write to the model's own tensors, with those tensors' names."""
    placeholders = program.graph.find_nodes(op="placeholder")
    weights = {
        storage: spec.target or node.name
        for spec, node in zip(program.graph_signature.input_specs, placeholders, strict=True)
        if spec.kind is not InputKind.USER_INPUT
        for storage in _storages(value_of(node))
    }
    for node in program.graph.nodes:
        if _changes_elements(node):
            yield from ((node, weights[each]) for each in _written(node) if each in weights)


def stride_sensitive_inputs(program: ExportedProgram) -> list[int]:
    """The inputs whose strides decide whether some write is seen through another tensor."""
    deciding = forks_seen_by_writes(program)
    # A result's strides follow those of its operands.
    for node in reversed(program.graph.nodes):
        if node in deciding:
            deciding.update(node.all_input_nodes)
    return [position for position, node in enumerate(input_nodes(program)) if node in deciding]


def forks_seen_by_writes(program: ExportedProgram) -> set[Node]:
    """The nodes that give a view or a copy, where a write tells which."""
    order = {node: index for index, node in enumerate(program.graph.nodes)}
    last_read: dict[int, int] = defaultdict(int)
    # For each storage, the nodes that may or may not share it with another.
    forks: dict[int, list[Node]] = defaultdict(list)
    deciding: set[Node] = set()
    for node, index in order.items():
        if _changes_elements(node):
            reached = {fork for storage in _written(node) for fork in forks[storage]}
            sides = {storage for fork in reached for storage in _sides(fork)}
            if any(last_read[storage] > index for storage in sides):
                deciding |= reached
        elif operator_key(node.target).removeprefix("aten::").partition(".")[0] in _VIEW_OR_COPY:
            joined = {node, *(fork for storage in _sides(node) for fork in forks[storage])}
            for storage in {storage for fork in joined for storage in _sides(fork)}:
                forks[storage] = list(joined)
        readers = [len(order)] if node.op == "placeholder" else [order[user] for user in node.users]
        for storage in _storages(value_of(node)):
            last_read[storage] = max([last_read[storage], *readers])
    return deciding


def written_nodes(graph: Graph) -> set[Node]:
    """Those whose memory some node may write. A body may write any of its arguments."""
    written: set[int] = set()
    for node in graph.nodes:
        if _changes_elements(node):
            written |= _written(node)
        elif is_step(node) and not isinstance(node.target, OpOverload):
            written |= _storages(list(map(value_of, node.all_input_nodes)))
    return {node for node in graph.nodes if written and written & _storages(value_of(node))}


def shares_memory(fork: Node) -> bool:
    return len(_sides(fork)) == 1


def _sides(fork: Node) -> set[int]:
    return _storages([value_of(fork), value_of(fork.args[0])])


def _storages(value: object) -> set[int]:
    """The identities of the memory behind fake tensors. Views share their base's."""
    tensors = [leaf for leaf in pytree.tree_leaves(value) if isinstance(leaf, torch.Tensor)]
    dense = [_outside_vmap(each) for each in tensors if each.layout == torch.strided]
    return {each.untyped_storage()._cdata for each in dense}


def _outside_vmap(tensor: torch.Tensor) -> torch.Tensor:
    while torch._C._functorch.is_functorch_wrapped_tensor(tensor):
        tensor = torch._C._functorch.get_unwrapped(tensor)
    return tensor


def _changes_elements(node: Node) -> bool:
    return is_write(node) and pure_key(node) != "aten::detach.default"


def _written(node: Node) -> set[int]:
    assert isinstance(node.target, OpOverload)
    arguments = named_arguments(node)
    written = [
        arguments[parameter.name]
        for parameter in node.target._schema.arguments
        if parameter.alias_info is not None and parameter.alias_info.is_write
    ]
    return _storages(pytree.tree_map(value_of, written))


def _writes_are_private(program: ExportedProgram) -> bool:
    """Whether every write is only ever seen through the result of the node that makes it."""
    order = {node: index for index, node in enumerate(program.graph.nodes)}
    last_read: dict[int, int] = defaultdict(int)
    for node, index in order.items():
        if _changes_elements(node) and not (
            _is_pure_but_for_its_result(node)
            and all(last_read[storage] <= index for storage in _written(node))
        ):
            return False
        readers = [len(order)] if node.op == "placeholder" else [order[user] for user in node.users]
        for storage in _storages(value_of(node)):
            last_read[storage] = max([last_read[storage], *readers])
    return True


def _is_pure_but_for_its_result(node: Node) -> bool:
    assert isinstance(node.target, OpOverload)
    # With mixed types, `x.div_(y)` computes in another type than that of its result.
    values = [value_of(operand) for operand in node.all_input_nodes]
    dtypes = {value.dtype for value in values if isinstance(value, torch.Tensor)}
    return (
        node.target._schema.name.endswith("_")
        and torch.Tag.inplace_view not in node.target.tags
        and len(dtypes) == 1
    )
