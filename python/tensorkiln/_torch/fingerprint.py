"""Compares what two exports of a model do."""

import dataclasses
import functools
import itertools
import operator
import re
from collections.abc import Generator, Iterator, Mapping, Sequence
from typing import Any, cast

import sympy
import torch
from torch._ops import OpOverload
from torch.fx import Graph, Node

from tensorkiln._torch.control import CONTROL_FLOW, body_of
from tensorkiln._torch.formulas import Values, evaluate, formula_of, is_same_number, variables_in
from tensorkiln._torch.literals import find_literals
from tensorkiln._torch.lowering import forks_seen_by_writes, shares_memory
from tensorkiln._torch.nodes import (
    all_nodes,
    is_literal,
    is_step,
    is_write,
    named_arguments,
    operator_key,
    value_of,
)
from tensorkiln._torch.source import Capture

# Export leaves these out, or not, depending on sizes, where they give back their input.
_MAY_DO_NOTHING = {"expand", "slice"}
# These keep the elements and their order, so only the last shape in a row of them matters.
_RESHAPES = {
    "_unsafe_view", "alias", "contiguous", "flatten", "reshape", "squeeze", "unflatten",
    "unsqueeze", "view",
}  # fmt: skip

_Steps = Generator[tuple[Node, Any], None, Any]


class Trace:
    """An export. `names` has a variable or a number for each symbol of its inputs."""

    def __init__(self, capture: Capture, names: Mapping[Any, str]) -> None:
        self.capture, self.names = capture, names
        self.formula = functools.cache(functools.partial(formula_of, names=names))
        self._parameters: dict[Node, str] = {}
        self._constants: dict[Node, torch.Tensor] = {}
        program = capture.program
        placeholders = program.graph.find_nodes(op="placeholder")
        for spec, node in zip(program.graph_signature.input_specs, placeholders, strict=True):
            name = spec.target or node.name
            if isinstance(constant := program.constants.get(name), torch.Tensor):
                self._constants[node] = constant
            self._parameters[node] = name

    @functools.cached_property
    def weights(self) -> dict[Node, str]:
        """A constant also goes by its elements, as the model may have made it from a size."""
        names = dict(self._parameters)
        for node, constant in self._constants.items():
            name = "" if is_literal(names[node]) else names[node]
            names[node] = f"{name} {constant.dtype} {hash(repr(constant.tolist()))}"
        return names

    @functools.cached_property
    def literals(self) -> dict[Node, Any]:
        return find_literals(self.capture.program.graph, self._constants)


@dataclasses.dataclass(frozen=True)
class Difference:
    """The first node at which two exports part."""

    capture: Capture
    node: Node


def compare(general: Trace, other: Trace, point: Values) -> Difference | set[str]:
    """If they do the same at the point, the conditions under which they do so elsewhere."""
    matcher = _Matcher(point)
    for ours, theirs in zip(_Reader(general, matcher), _Reader(other, matcher), strict=False):
        if not matcher.match(ours[1], theirs[1]):
            if is_step(theirs[0]):
                return Difference(other.capture, theirs[0])
            return Difference(general.capture, ours[0])
    if general.capture.signature.to_json() != other.capture.signature.to_json():
        return Difference(general.capture, general.capture.program.graph.output_node())
    return matcher.conditions


@dataclasses.dataclass(frozen=True)
class _Number:
    """One that varies. If it depends on data, its value is text."""

    value: Any
    formula: str


@dataclasses.dataclass(frozen=True)
class _Reshaped:
    source: Any
    source_type: Any
    type: Any


class _Matcher:
    """Decides at one point, and notes what each decision rests on."""

    def __init__(self, point: Values) -> None:
        self.point = point
        self.conditions: set[str] = set()

    def match(self, a: Any, b: Any) -> bool:
        found: set[str] = set()
        if is_same := self._match(a, b, found):
            self.conditions |= found
        return is_same

    def reaches(self, a: Any, b: Any) -> bool:
        """Whether `a >= b` is known."""
        a, b = _as_number(a), _as_number(b)
        if holds := isinstance(a.value, int) and isinstance(b.value, int) and a.value >= b.value:
            self.conditions.add(f"({a.formula}) >= ({b.formula})")
        return holds

    def selects_all(self, size: Any, start: Any, end: Any, step: Any) -> bool:
        """Whether a slice may keep its whole axis. What depends on data, the engine checks."""
        numbers = list(map(_as_number, (size, start, end, step)))
        if not isinstance(numbers[0].value, int) or any(isinstance(n.value, str) for n in numbers):
            return True
        length, *limits = ("" if each.value is None else f"int({each.formula})" for each in numbers)
        condition = f"len(range({length})[{':'.join(limits)}]) == {length}"
        if holds := bool(evaluate(condition, self.point)):
            self.conditions.add(condition)
        return holds

    def _match(self, a: Any, b: Any, found: set[str]) -> bool:
        if isinstance(a, _Reshaped) and isinstance(b, _Reshaped):
            return self._match([a.source, a.type], [b.source, b.type], found)
        if isinstance(a, list) and isinstance(b, list):
            return len(a) == len(b) and all(map(self._match, a, b, itertools.repeat(found)))
        if not isinstance(a, _Number) and not isinstance(b, _Number):
            return repr(a) == repr(b)
        a, b = _as_number(a), _as_number(b)
        if type(a.value) is not type(b.value) or not is_same_number(a.value, b.value):
            return False
        if a.formula != b.formula and isinstance(a.value, str):
            used = variables_in(f"{a.formula} {b.formula}")
            found.update(f"{variable} == {self.point[variable]}" for variable in used)
        elif a.formula != b.formula:
            found.add(f"same({a.formula}, {b.formula})")
        return True


def _as_number(item: Any) -> _Number:
    return item if isinstance(item, _Number) else _Number(item, repr(item))


class _Reader:
    """Each step and then the output, as nested lists in which nodes are named by their order."""

    def __init__(self, trace: Trace, matcher: _Matcher) -> None:
        self._trace, self._matcher = trace, matcher
        self._graph_of_program = trace.capture.program.graph
        self._forks = forks_seen_by_writes(trace.capture.program)
        self._names: dict[Node, Any] = dict(trace.weights)
        self._count = itertools.count()
        self._unknowns: dict[str, str] = {}

    def __iter__(self) -> Iterator[tuple[Node, Any]]:
        results = yield from self._graph(self._graph_of_program, [])
        yield self._graph_of_program.output_node(), ["output", results]

    def _describe(self, item: Any) -> Any:
        if isinstance(item, Node):
            return self._names[item] if item in self._names else self._describe(value_of(item))
        if isinstance(item, torch.Tensor):
            return [item.dtype, self._describe(item.shape)]
        if isinstance(item, torch.SymInt | torch.SymFloat | torch.SymBool):
            return self._number(item.node.expr, item.node.pytype)
        if isinstance(item, Mapping):
            return [[key, self._describe(value)] for key, value in item.items()]
        return list(map(self._describe, item)) if isinstance(item, tuple | list) else item

    def _number(self, expr: Any, kind: type) -> _Number:
        names, point = self._trace.names, self._matcher.point
        if expr.free_symbols <= names.keys():
            value = evaluate(formula := self._trace.formula(expr), point)
            return _Number(value if value is None else kind(value), formula)
        here = expr.subs({symbol: evaluate(name, point) for symbol, name in names.items()})
        if not here.free_symbols:
            used = variables_in(" ".join(names.get(each, "") for each in expr.free_symbols))
            self._matcher.conditions.update(f"{each} == {point[each]}" for each in used)
            return _as_number(kind(here))
        # A size of 1 goes in as a number, as it does in an export for that size.
        anywhere = expr.subs(
            {
                symbol: int(name) if name.isdigit() else self._symbol(name)
                for symbol, name in names.items()
            }
        )
        return _Number(*(re.sub(r"u\d+", self._unknown, str(each)) for each in (here, anywhere)))

    def _symbol(self, variable: str) -> Any:
        if self._matcher.point[variable] == 1:
            self._matcher.conditions.add(f"{variable} == 1")
            return 1
        return sympy.Symbol(variable, integer=True, positive=True)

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
        for holds in (True, False) if key == "higher_order::cond" else ():
            if self._matcher.match(self._describe(args[0]), holds):
                return body_of(args[1 if holds else 2]), args[3]
        return None

    def _call(self, node: Node) -> _Steps:
        key, args = operator_key(node.target), cast(Any, node.args)
        result = self._describe(value_of(node))
        if node in self._forks:
            description = [self._describe(args[0]), shares_memory(node)]
            key = "a view or a copy"
        elif (name := self._name_if_no_step(node, result)) is not None:
            self._names[node] = name
            return
        elif isinstance(node.target, OpOverload):
            description = self._arguments(node)
        else:
            if key in CONTROL_FLOW:
                *args, captured = args  # Sizes are among these only if they vary.
                for body in (each for each in args if getattr(each, "op", "") == "get_attr"):
                    self._names[body] = yield from self._graph(body_of(body), captured)
            description = self._describe([args, node.kwargs])
        yield node, [key, description, result]
        self._names[node] = f"%{next(self._count)}"

    def _name_if_no_step(self, node: Node, result: Any) -> Any:
        if node in self._trace.literals:
            return ["literal", self._describe(self._trace.literals[node]), result]
        kind = operator_key(node.target).removeprefix("aten::").partition(".")[0]
        reshapes = kind in _RESHAPES or (kind == "clone" and not self._has_writes)
        if not reshapes and kind not in _MAY_DO_NOTHING:
            return None
        if kind == "slice" and not self._selects_all(node):
            return None
        source, source_type = self._describe([node.args[0], value_of(node.args[0])])
        if reshapes and isinstance(source, _Reshaped):
            source, source_type = source.source, source.source_type
        if self._matcher.match(result, source_type):
            return source
        keeps_type = result[0] == source_type[0]
        return _Reshaped(source, source_type, result) if reshapes and keeps_type else None

    def _selects_all(self, node: Node) -> bool:
        """Its shape cannot tell: export gives `x[:-p]` that of `x` where `p` is 0."""
        given = named_arguments(node)
        size = value_of(given["self"]).shape[given["dim"]]
        limits = given["start"], given["end"], given["step"]
        return self._matcher.selects_all(*self._describe([size, *limits]))

    @functools.cached_property
    def _has_writes(self) -> bool:
        return any(map(is_write, all_nodes(self._trace.capture.program)))

    def _arguments(self, node: Node) -> list[Any]:
        """One description for all the ways to spell them."""
        given = named_arguments(node)
        described = {name: self._describe(value) for name, value in given.items()}
        if operator_key(node.target) in ("aten::slice.Tensor", "aten::slice_scatter.default"):
            size = self._describe(value_of(given["self"]).shape[given["dim"]])
            if given["start"] is None:
                described["start"] = 0
            if given["end"] is None or self._matcher.reaches(described["end"], size):
                described["end"] = size
        return list(described.values())
