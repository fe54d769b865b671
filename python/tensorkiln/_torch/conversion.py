"""Feeds a lowered program to the native importer, node by node."""

import contextlib
import functools
import operator
from collections.abc import Sequence
from typing import Any

import torch
from torch._ops import OpOverload
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind, InputSpec, OutputKind
from torch.fx import Graph, Node
from torch.fx.experimental.symbolic_shapes import free_unbacked_symbols

from tensorkiln import _native
from tensorkiln._converters import CONVERSIONS, describe_absence, users_converter
from tensorkiln._errors import Decline, UnsupportedError
from tensorkiln._native import Importer, Size, Value
from tensorkiln._torch import numbers
from tensorkiln._torch.complex_values import as_pairs
from tensorkiln._torch.control import CONTROL_FLOW
from tensorkiln._torch.data_sizes import name_new_sizes
from tensorkiln._torch.failures import Failures, Reasons, describe
from tensorkiln._torch.lowering import pure_key
from tensorkiln._torch.nodes import (
    all_nodes,
    input_nodes,
    is_literal,
    is_step,
    live_nodes,
    named_arguments,
    results_of,
    value_of,
)
from tensorkiln._torch.origins import origin_of
from tensorkiln._torch.partitions import ProgramWriter, handed_on, is_pinned, producer, split
from tensorkiln._torch.sizes import Sizes, expression_of
from tensorkiln._torch.source import Capture
from tensorkiln._torch.user_converters import call_converter

_ITEMS = ("aten::item.default", "aten::_local_scalar_dense.default", "aten::is_nonzero.default")
_SPLIT = "aten::split_with_sizes.default"


class _EarlierFailureError(Exception):
    """An operand's node failed, or has a type that the engine lacks."""


class Conversion:
    """One attempt, which goes on after a failure so as to find them all.

    The nodes in `left` are given to PyTorch, as are pieces of fewer than `min_calls` between them.
    """

    def __init__(
        self,
        importer: Importer,
        capture: Capture,
        program: ExportedProgram,
        sizes: Sizes,
        left: Reasons,
        min_calls: int,
    ) -> None:
        self.importer = importer
        self.failures = Failures()
        #: What was given to PyTorch.
        self.fallbacks: dict[Node, str] = {}
        self._capture = capture
        self.program = program
        self._sizes = sizes
        self._left = left
        self._min_calls = min_calls
        self._values: dict[Node, Value] = {}
        #: For a body's parameter, the argument from the graph around it.
        self._outer: dict[Node, Any] = {}
        self._idle = set(range(len(capture.origins))) - set(map(origin_of, all_nodes(program)))

    def run(self, input_names: Sequence[str]) -> None:
        graph = self.program.graph
        live = live_nodes(graph)
        for node, name in zip(input_nodes(self.program), input_names, strict=True):
            try:
                self._values[node] = self.importer.add_input(name, self._sizes.type(value_of(node)))
            except UnsupportedError as error:
                self.failures.fatal.append((None, f"input '{name}': {error}"))
        specs = self.program.graph_signature.input_specs
        for spec, node in zip(specs, graph.find_nodes(op="placeholder"), strict=True):
            if spec.kind is not InputKind.USER_INPUT and node in live:
                self._add_weight(node, spec)
        self._add_graph(graph)
        self._add_outputs()

    def add_body(self, graph: Graph, own: Sequence[Value], others: Sequence[Any]) -> list[Value]:
        """The results of a branch or a loop's body, given its own parameters and then the rest."""
        for node in graph.nodes:
            self._values.pop(node, None)  # From an earlier use of the body.
        parameters = graph.find_nodes(op="placeholder")
        self._values.update(zip(parameters, own, strict=False))
        self._outer.update(zip(parameters[len(own) :], others, strict=True))
        output = graph.output_node()
        results = output.args[0] if isinstance(output.args[0], Sequence) else output.args
        with self._sizes.scope():
            self._add_graph(graph)
            return [self.value(result, output) for result in results]

    def value(self, argument: Any, reader: Node) -> Value:
        """A tensor, or a number as a tensor of rank 0."""
        number, origin = value_of(argument), origin_of(reader)
        if isinstance(argument, Node):
            if argument in self._values:
                return self._values[argument]
            if argument in self._outer:
                return self.value(self._outer[argument], reader)
            if not numbers.is_number(number) or is_step(producer(argument)):
                raise _EarlierFailureError
            if pure_key(argument) in _ITEMS:
                return self.as_number(self.value(argument.args[0], reader), number, argument)
            is_size = isinstance(number, torch.SymInt) and (
                isinstance(argument.target, OpOverload) or self._sizes.is_known(number)
            )
            if not is_size and not isinstance(number, int | float):
                operands = [self.value(operand, reader) for operand in argument.args]
                return numbers.apply(self.importer, argument, operands, origin)
        return numbers.fill(self.importer, self._argument(number, reader), number, origin)

    def converted(self, node: Node) -> Value | None:
        return self._values.get(node)

    def as_number(self, value: Value, like: object, reader: Node) -> Value:
        _note_conversion("aten::_local_scalar_dense.default", reader)
        return numbers.cast(self.importer, value, like, origin_of(reader))

    def _add_weight(self, node: Node, spec: InputSpec) -> None:
        path = spec.target or ""
        weight = self.program.state_dict.get(path, self.program.constants.get(path))
        name = path.removeprefix(self._capture.weight_prefix)
        try:
            if (
                not isinstance(weight, torch.Tensor)
                or weight.is_meta
                or weight.layout != torch.strided
            ):
                raise UnsupportedError("it is not a dense tensor with values")
            weight = as_pairs(weight)
            self._sizes.type(weight)
        except UnsupportedError as error:
            self.failures.fatal.append((next(iter(node.users)), f"'{name or node.name}': {error}"))
            return
        data = torch._C._to_dlpack(weight.detach().resolve_neg().cpu())
        self._values[node] = self.importer.add_constant("" if is_literal(name) else name, data)

    def _add_graph(self, graph: Graph) -> None:
        live = live_nodes(graph)
        presumed = self._add_readers([node for node in graph.nodes if node in live])
        asserted = {
            node: value_of(node.args[0]).node.expr
            for node in graph.nodes
            if node.target is torch.ops.aten._assert_scalar.default
            and isinstance(value_of(node.args[0]), torch.SymBool)
        }
        self._sizes.conditions += asserted.values()
        steps = [node for node in graph.nodes if node in live and is_step(node)]
        for is_taken, piece in split(steps, self._left, self._idle, self._min_calls):
            if is_taken:
                for node in piece:
                    self._add_step(node)
            else:
                self._add_partition(piece, live)
        for node in presumed:
            with contextlib.suppress(_EarlierFailureError):
                self._measure(node, self._sizes.size(value_of(node)))
        for node, condition in asserted.items():
            self._sizes.assume(condition, origin_of(node))

    def _add_readers(self, nodes: Sequence[Node]) -> list[Node]:
        """Gives the `item` calls that export took to equal some other size, to be checked."""
        presumed, seen = [], set()
        for node in filter(self._holds_integer, nodes):
            expr = expression_of(value_of(node))
            if pure_key(node) in _ITEMS and node.args[0] not in seen:
                seen.add(node.args[0])
                if self._sizes.is_known(value_of(node)) or expr in self._sizes.readers:
                    presumed.append(node)
            self._sizes.readers.setdefault(expr, functools.partial(self._measure, node))
        return presumed

    def _holds_integer(self, node: Node) -> bool:
        """Whether the node is an integer that only a tensor on the device has."""
        is_source = pure_key(node) in _ITEMS or node.target is operator.getitem
        return isinstance(value_of(node), torch.SymInt) and (is_source or node in self._values)

    def _measure(self, node: Node, size: Size) -> None:
        _native.measure(self.importer, origin_of(node), self.value(node, node), size)

    def _add_step(self, node: Node) -> None:
        key = pure_key(node)
        try:
            if key in CONTROL_FLOW:
                self._keep(node, CONTROL_FLOW[key](self, node, *node.args))
                return
            if not has_converter(self.importer, key):
                reason = describe_absence(key)
            else:
                self._keep(node, self._convert(node, key))
                _note_conversion(key, node)
                return
        except UnsupportedError as error:
            reason = f"{key}: {error}"
        except _EarlierFailureError:
            reason = ""
        if not is_pinned(node):
            self.failures.refused[node] = reason
        elif reason or not self.failures:
            self.failures.fatal.append((node, reason or f"{key}: an operand's type is unsupported"))
        self._stand_in(node)

    def _convert(self, node: Node, key: str) -> list[Value]:
        assert isinstance(node.target, OpOverload)
        given = named_arguments(node)
        arguments = {
            each.name: self._argument(given[each.name], node, _takes_any_number(key, each))
            for each in node.target._schema.arguments
        }
        name_new_sizes(node, self._sizes)
        results = [self._sizes.type(result) for result in results_of(node)]
        if (converter := users_converter(self.importer, key)) is not None:
            try:
                return call_converter(converter, self.importer, node, arguments, results)
            except Decline as reason:
                if not self.importer.has_converter(key):
                    raise UnsupportedError(f"its converter declined: {reason}") from reason
        values = self.importer.convert(key, arguments, results, origin_of(node))
        if self._capture.has_proven_sizes and _is_crop(node):
            # Its length is a nest of minima, which would not be known to equal any other size.
            whole = {"self": values[0], "split_sizes": [], "dim": arguments["dim"]}
            return self.importer.convert(_SPLIT, whole, results, origin_of(node))
        return values

    def _argument(self, argument: Any, reader: Node, takes_any_number: bool = False) -> object:
        value = value_of(argument)
        if isinstance(argument, tuple | list):
            return [self._argument(item, reader) for item in argument]
        if isinstance(argument, Node) and isinstance(value, torch.Tensor):
            return self.value(argument, reader)
        if isinstance(value, int | torch.SymInt) and not isinstance(value, bool):
            # As a tensor it stays on the device, where as a size the host would wait for it.
            if takes_any_number and not self._sizes.is_known(value):
                return self.value(argument, reader)
            return self._sizes.size(value)
        if isinstance(value, torch.SymFloat | torch.SymBool):
            return self.value(argument, reader)
        return value

    def _keep(self, node: Node, values: Sequence[Value]) -> None:
        for index, result in _parts(node):
            if index >= len(values):
                raise UnsupportedError(f"its result {index} is not supported")
            self._values[result] = values[index]
            if pure_key(node) in CONTROL_FLOW and isinstance(value_of(result), torch.Tensor):
                shape = _native.shape_of(self.importer, values[index])
                for theirs, ours in zip(value_of(result).shape, shape, strict=True):
                    if self._sizes.new_symbols(theirs):
                        self._sizes.define(expression_of(theirs), ours)

    def _stand_in(self, node: Node) -> None:
        for _, result in _parts(node):
            with contextlib.suppress(UnsupportedError, _EarlierFailureError):
                self._values[result] = self.importer.placeholder(self._found_type(result))

    def _found_type(self, node: Node) -> _native.Type:
        """The type of a result whose sizes are read from it."""
        tensor = value_of(node)
        if numbers.is_number(tensor):
            return numbers.number_type(tensor)
        for size in tensor.shape if isinstance(tensor, torch.Tensor) else ():
            if not self._sizes.is_known(size):
                self._sizes.declare(expression_of(size))
        return self._sizes.type(tensor)

    def _crosses(self, node: Node) -> bool:
        """Whether the engine can hold the node's value."""
        value = value_of(node)
        if isinstance(value, torch.Tensor):
            with contextlib.suppress(UnsupportedError):
                self._sizes.type(torch.empty(0, dtype=value.dtype, device="meta"))
                return value.layout == torch.strided
        return node in self._values

    def _add_partition(self, steps: Sequence[Node], live: set[Node]) -> None:
        too_few = f"too few calls lie between the others for min_partition={self._min_calls}"
        reasons = {node: self._left.get(node, too_few) for node in steps}
        self.fallbacks |= reasons
        outputs = handed_on(steps, self._crosses, live)
        try:
            writer = ProgramWriter(steps, self._crosses, self._outer)
            program = writer.finish(outputs)
            inputs = [self.value(node, node) for node in writer.inputs]
            if not outputs:
                return
            results = _native.call_pytorch(
                self.importer,
                sorted({origin_of(node) for node in steps} - {-1}),
                program,
                "\n  ".join(describe(reasons.items(), self._capture.origins)),
                inputs,
                [self._found_type(node) for node in outputs],
            )
            self._values.update(zip(outputs, results, strict=True))
        except UnsupportedError as error:
            self.failures.fatal.append((steps[0], str(error)))
        except _EarlierFailureError:
            for node in steps:
                self._stand_in(node)

    def _add_outputs(self) -> None:
        capture, fatal = self._capture, self.failures.fatal
        results: Any = self.program.graph.output_node().args[0]
        pairs = list(zip(self.program.graph_signature.output_specs, results, strict=True))
        returned = [
            node
            for spec, node in pairs
            if spec.kind is OutputKind.USER_OUTPUT and isinstance(value_of(node), torch.Tensor)
        ]
        outputs = [
            (name, node, -1) for name, node in zip(capture.output_names, returned, strict=True)
        ]
        inputs = [node.name for node in input_nodes(self.program)]
        for spec, node in pairs:
            if spec.kind is OutputKind.USER_INPUT_MUTATION:
                position = inputs.index(spec.target)
                outputs.append((f"input {position}, written", node, position))
            elif spec.kind not in (OutputKind.USER_OUTPUT, OutputKind.TOKEN):
                fatal.append((node, describe_write(spec.target or "", capture)))
        if not outputs:
            fatal.append((None, "it gives no tensor"))
        for name, node, overwrites in outputs:
            if node in self._values:
                self.importer.add_output(name, self._values[node], overwrites)
            elif not self.failures:
                tensor = value_of(node)
                fatal.append((node, f"a result of {tensor.dtype}, {tensor.layout} is unsupported"))


def has_converter(importer: Importer, key: str) -> bool:
    return importer.has_converter(key) or users_converter(importer, key) is not None


def describe_write(weight: str, capture: Capture) -> str:
    name = weight.removeprefix(capture.weight_prefix)
    return f"it writes the model's '{name}', and an engine has no state; is the model in eval mode?"


def _note_conversion(key: str, node: Node) -> None:
    if (conversions := CONVERSIONS.get()) is not None:
        conversions.add((key, origin_of(node)))


def _parts(node: Node) -> list[tuple[int, Node]]:
    """The nodes that stand for a call's results, each with the result's index."""
    if not isinstance(value_of(node), tuple | list):
        return [(0, node)]
    selections: list[Any] = [user for user in node.users if user.target is operator.getitem]
    return [(each.args[1], each) for each in selections if each.users]


def _is_crop(node: Node) -> bool:
    """Whether it cuts one size that varies down to another, neither of them from data."""
    if node.target is not torch.ops.aten.slice.Tensor:
        return False
    given = named_arguments(node)
    sizes = value_of(given["end"]), value_of(given["self"]).shape[given["dim"]]
    return (
        given["step"] == 1
        and all(isinstance(size, torch.SymInt) for size in sizes)
        and not free_unbacked_symbols([*sizes, value_of(node)])
    )


def _takes_any_number(key: str, parameter: Any) -> bool:
    if key == "aten::select.int":
        return bool(parameter.name == "index")
    kind = str(parameter.type).removeprefix("Optional[").removesuffix("]")
    return kind in ("Tensor", "number") and not key.startswith("aten::arange")
