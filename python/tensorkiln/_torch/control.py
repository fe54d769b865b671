"""Converts `torch.cond`, `while_loop`, `scan` and `map`."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from torch.fx import Graph, Node

from tensorkiln import _native
from tensorkiln._native import Value
from tensorkiln._torch.origins import origin_of

if TYPE_CHECKING:
    from tensorkiln._torch.conversion import Conversion


def body_of(attribute: Any) -> Graph:
    graph: Graph = getattr(attribute.graph.owning_module, attribute.target).graph
    return graph


def _cond(conversion: "Conversion", node: Node, *args: Any) -> list[Value]:
    condition, then, otherwise, operands = args

    def block(body: Node) -> Callable[[Sequence[Value]], list[Value]]:
        return lambda _: conversion.add_body(body_of(body), [], operands)

    return _native.branch(
        conversion.importer,
        origin_of(node),
        conversion.value(condition, node),
        block(then),
        block(otherwise),
    )


def _while_loop(conversion: "Conversion", node: Node, *args: Any) -> list[Value]:
    condition, body, first, others = args

    def with_condition(carried: Sequence[Value]) -> list[Value]:
        [goes_on] = conversion.add_body(body_of(condition), carried, others)
        return [conversion.as_number(goes_on, True, node), *carried]

    def step(carried: Sequence[Value]) -> list[Value]:
        return with_condition(conversion.add_body(body_of(body), carried[1:], others))

    carried = with_condition([conversion.value(each, node) for each in first])
    return _native.repeat_while(conversion.importer, origin_of(node), carried, step)[1:]


def _scan(conversion: "Conversion", node: Node, *args: Any) -> list[Value]:
    body, first, sliced, others = args
    return _native.scan(
        conversion.importer,
        origin_of(node),
        [conversion.value(each, node) for each in first],
        [conversion.value(each, node) for each in sliced],
        lambda given: conversion.add_body(body_of(body), given, others),
    )


def _map(conversion: "Conversion", node: Node, *args: Any) -> list[Value]:
    body, sliced, others = args
    return _scan(conversion, node, body, [], sliced, others)


CONTROL_FLOW: dict[str, Callable[..., list[Value]]] = {
    "higher_order::cond": _cond,
    "higher_order::while_loop": _while_loop,
    "higher_order::scan": _scan,
    "higher_order::map_impl": _map,
}
