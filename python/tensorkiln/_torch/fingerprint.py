"""Compares what two exports of a model do."""

import itertools
import operator
import re
from collections.abc import Generator, Iterator, Mapping, Sequence
from typing import Any, cast

import torch
from torch.fx import Graph, Node

from tensorkiln._torch.control import CONTROL_FLOW, body_of
from tensorkiln._torch.nodes import is_step, operator_key, value_of
from tensorkiln._torch.source import Capture

# Export leaves these out, or not, depending on sizes, where they give back their input.
_MAY_DO_NOTHING = {"alias", "contiguous", "expand", "reshape", "slice", "view"}

_Steps = Generator[tuple[Node, str], None, Any]


def first_difference(
    general: Capture, sizes: Mapping[Any, int], specific: Capture
) -> tuple[Capture, Node] | None:
    """The first node at which `general`, with its symbols at `sizes`, departs from `specific`."""
    for ours, theirs in itertools.zip_longest(_Text(general, sizes), _Text(specific, {})):
        if ours[1] != theirs[1]:
            return (specific, theirs[0]) if is_step(theirs[0]) else (general, ours[0])
    if general.signature.to_json() != specific.signature.to_json():
        return general, general.program.graph.output_node()
    return None


class _Text:
    """Each step and then the output, as text in which nodes are named by their order."""

    def __init__(self, capture: Capture, sizes: Mapping[Any, int]) -> None:
        self._program, self._sizes = capture.program, sizes
        self._names: dict[Node, Any] = {}
        self._count = itertools.count()
        self._unknowns: dict[str, str] = {}

    def __iter__(self) -> Iterator[tuple[Node, str]]:
        program = self._program
        placeholders = program.graph.find_nodes(op="placeholder")
        for spec, node in zip(program.graph_signature.input_specs, placeholders, strict=True):
            self._names[node] = spec.target or node.name
            constant = program.constants.get(self._names[node])
            if isinstance(constant, torch.Tensor):  # The model may have made it from a size.
                self._names[node] += f" {hash(repr(constant.tolist()))}"
        results = yield from self._graph(program.graph, [])
        yield program.graph.output_node(), repr(results)

    def _describe(self, item: Any) -> Any:
        if isinstance(item, Node):
            return self._names.get(item) or self._describe(value_of(item))
        if isinstance(item, torch.Tensor):
            return item.dtype, self._describe(item.shape)
        if isinstance(item, torch.SymInt | torch.SymFloat | torch.SymBool):
            value = item.node.expr.subs(self._sizes)
            if not value.free_symbols:
                return item.node.pytype(value)
            return re.sub(r"u\d+", self._unknown, str(value))
        if isinstance(item, Mapping):
            return {key: self._describe(value) for key, value in item.items()}
        return list(map(self._describe, item)) if isinstance(item, tuple | list) else item

    def _unknown(self, symbol: re.Match[str]) -> str:
        """Exports number the sizes that depend on data differently."""
        return self._unknowns.setdefault(symbol[0], f"u{len(self._unknowns)}")

    def _graph(self, graph: Graph, captured: Sequence[Any]) -> _Steps:
        """`captured` has the arguments of its last parameters. Gives its results."""
        parameters = graph.find_nodes(op="placeholder")
        for node, outer in zip(parameters[::-1], captured[::-1], strict=False):
            self._names[node] = self._describe(outer)
        inlined: dict[Any, Any] = {}
        for node in graph.nodes:
            value = value_of(node)
            if node.op == "placeholder" and node not in self._names:
                self._names[node] = f"%{next(self._count)}"
            elif node.target is operator.getitem and node.args[0] in inlined:
                self._names[node] = inlined[node.args[0]][node.args[1]]
            elif node.op == "call_function" and (plain := self._plain_body(node)):
                inlined[node] = yield from self._graph(*plain)
            elif node.op == "call_function" and (is_step(node) or isinstance(value, torch.Tensor)):
                yield from self._call(node)
        return self._describe(graph.output_node().args[0])

    def _plain_body(self, node: Node) -> tuple[Graph, Sequence[Any]] | None:
        """The body and its arguments, if the call does no more than run it."""
        key, args = operator_key(node.target), cast(Any, node.args)
        if key == "higher_order::wrap_with_set_grad_enabled":
            return body_of(args[1]), args[2:]
        if key == "higher_order::wrap_with_autocast":
            return body_of(args[4]), args[5:]
        # Where sizes settle the condition, export keeps just one branch.
        if key == "higher_order::cond" and isinstance(holds := self._describe(args[0]), bool):
            return body_of(args[1 if holds else 2]), args[3]
        return None

    def _call(self, node: Node) -> _Steps:
        key, args = operator_key(node.target), cast(Any, node.args)
        result = self._describe(value_of(node))
        may_do_nothing = key.removeprefix("aten::").partition(".")[0] in _MAY_DO_NOTHING
        if may_do_nothing and result == self._describe(value_of(args[0])):
            self._names[node] = self._describe(args[0])
            return
        if key in CONTROL_FLOW:
            *args, captured = args  # Sizes are among these only if they vary.
            for body in (each for each in args if getattr(each, "op", "") == "get_attr"):
                self._names[body] = yield from self._graph(body_of(body), captured)
        yield node, repr([key, self._describe(args), self._describe(node.kwargs), result])
        self._names[node] = f"%{next(self._count)}"
