"""Feeds a lowered program to the native importer, node by node."""

import operator
from collections.abc import Sequence
from typing import Any

import torch
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind, InputSpec, OutputKind
from torch.fx import Node

from tensorkiln._converters import describe_absence, users_converter
from tensorkiln._errors import Decline, UnsupportedError
from tensorkiln._native import Importer, Value
from tensorkiln._torch.lowering import pure_key
from tensorkiln._torch.nodes import input_nodes, is_step, live_nodes, named_arguments, value_of
from tensorkiln._torch.origins import Origin, origin_of
from tensorkiln._torch.sizes import Sizes
from tensorkiln._torch.source import Capture
from tensorkiln._torch.user_converters import call_converter


class Failures:
    """Everything in a model that cannot be compiled, for one error that lists it all."""

    def __init__(self, origins: Sequence[Origin]) -> None:
        self._origins = origins
        self._reasons: dict[int, dict[str, None]] = {}

    def __contains__(self, origin: int) -> bool:
        return origin in self._reasons

    def add(self, node: Node | None, reason: str) -> None:
        self._reasons.setdefault(-1 if node is None else origin_of(node), {})[reason] = None

    def raise_if_any(self) -> None:
        entries: dict[str, None] = {}  # A layer that is called in a loop is listed once.
        for index, reasons in sorted(self._reasons.items()):
            origin = self._origins[index] if index >= 0 else None
            heading = f"{origin.call} at {origin.place}" if origin else "the model"
            entries["\n    ".join([heading, *reasons])] = None
        if entries:
            raise UnsupportedError("\n  ".join(["the model cannot be compiled:", *entries]))


class _EarlierFailureError(Exception):
    """An operand's node failed, and has a type that no placeholder can have."""


class Conversion:
    def __init__(
        self, importer: Importer, program: ExportedProgram, sizes: Sizes, failures: Failures
    ) -> None:
        self._importer = importer
        self._program = program
        self._sizes = sizes
        self._failures = failures
        self._values: dict[Node, Value] = {}
        self._tuples: dict[Node, list[Value]] = {}

    def run(self, capture: Capture, input_names: Sequence[str]) -> None:
        graph = self._program.graph
        live = live_nodes(graph)
        for node, name in zip(input_nodes(self._program), input_names, strict=True):
            try:
                self._values[node] = self._importer.add_input(
                    name, self._sizes.type(value_of(node))
                )
            except UnsupportedError as error:
                self._failures.add(None, f"input '{name}': {error}")
        specs = self._program.graph_signature.input_specs
        for spec, node in zip(specs, graph.find_nodes(op="placeholder"), strict=True):
            if spec.kind is not InputKind.USER_INPUT and node in live:
                self._add_weight(node, spec, capture.weight_prefix)
        for node in graph.nodes:
            if node in live and node.op == "call_function":
                self._add_node(node)
        self._add_outputs(capture)

    def _add_weight(self, node: Node, spec: InputSpec, prefix: str) -> None:
        path = spec.target or ""
        weight = self._program.state_dict.get(path, self._program.constants.get(path))
        name = path.removeprefix(prefix)
        try:
            if (
                not isinstance(weight, torch.Tensor)
                or weight.is_meta
                or weight.layout != torch.strided
            ):
                raise UnsupportedError("it is not a dense tensor with values")
            self._sizes.type(weight)
        except UnsupportedError as error:
            self._failures.add(next(iter(node.users)), f"'{name or node.name}': {error}")
            return
        is_literal = name.rpartition(".")[2].startswith("lifted_tensor_")
        data = torch._C._to_dlpack(weight.detach().resolve_neg().cpu())
        self._values[node] = self._importer.add_constant("" if is_literal else name, data)

    def _add_node(self, node: Node) -> None:
        if node.target is operator.getitem:
            self._select(node)
            return
        key = pure_key(node)
        if not is_step(node):
            # A number is read from export's own record of it, unless it comes from a tensor.
            if key in ("aten::item.default", "aten::_local_scalar_dense.default"):
                self._failures.add(node, f"{key} has no converter")
            return
        try:
            if not has_converter(self._importer, key):
                self._failures.add(node, describe_absence(key))
            else:
                self._keep(node, self._convert(node, key))
                return
        except UnsupportedError as error:
            self._failures.add(node, f"{key}: {error}")
        except _EarlierFailureError:
            pass
        self._stand_in(node)

    def _convert(self, node: Node, key: str) -> list[Value]:
        arguments = {name: self._argument(value) for name, value in named_arguments(node).items()}
        results = [self._sizes.type(result) for result in _results(node)]
        if (converter := users_converter(self._importer, key)) is not None:
            try:
                return call_converter(converter, self._importer, node, arguments, results)
            except Decline as reason:
                if not self._importer.has_converter(key):
                    raise UnsupportedError(f"its converter declined: {reason}") from reason
        return self._importer.convert(key, arguments, results, origin_of(node))

    def _keep(self, node: Node, values: list[Value]) -> None:
        if isinstance(value_of(node), torch.Tensor):
            self._values[node] = values[0]
        else:
            self._tuples[node] = values

    def _stand_in(self, node: Node) -> None:
        try:
            types = [self._sizes.type(result) for result in _results(node)]
        except UnsupportedError:
            return
        self._keep(node, [self._importer.placeholder(each) for each in types])

    def _select(self, node: Node) -> None:
        whole, index = node.args
        assert isinstance(whole, Node)
        assert isinstance(index, int)
        if whole not in self._tuples:
            return
        if index < len(self._tuples[whole]):
            self._values[node] = self._tuples[whole][index]
        else:
            self._failures.add(whole, f"{pure_key(whole)}: its result {index} is not supported")
            self._stand_in(node)

    def _argument(self, argument: Any) -> object:
        value = value_of(argument)
        if isinstance(argument, Node) and isinstance(value, torch.Tensor):
            if argument not in self._values:
                raise _EarlierFailureError
            return self._values[argument]
        if isinstance(value, tuple | list):
            return [self._argument(item) for item in value]
        if isinstance(value, int | torch.SymInt) and not isinstance(value, bool):
            return self._sizes.size(value)
        return value

    def _add_outputs(self, capture: Capture) -> None:
        results: Any = self._program.graph.output_node().args[0]
        pairs = list(zip(self._program.graph_signature.output_specs, results, strict=True))
        returned = [
            node
            for spec, node in pairs
            if spec.kind is OutputKind.USER_OUTPUT and isinstance(value_of(node), torch.Tensor)
        ]
        outputs = [
            (name, node, -1) for name, node in zip(capture.output_names, returned, strict=True)
        ]
        inputs = [node.name for node in input_nodes(self._program)]
        for spec, node in pairs:
            if spec.kind is OutputKind.USER_INPUT_MUTATION:
                position = inputs.index(spec.target)
                outputs.append((f"input {position}, written", node, position))
            elif spec.kind not in (OutputKind.USER_OUTPUT, OutputKind.TOKEN):
                self._failures.add(node, describe_write(spec.target or "", capture))
        if not outputs:
            self._failures.add(None, "it gives no tensor")
        for name, node, overwrites in outputs:
            if node in self._values:
                self._importer.add_output(name, self._values[node], overwrites)


def has_converter(importer: Importer, key: str) -> bool:
    return importer.has_converter(key) or users_converter(importer, key) is not None


def describe_write(weight: str, capture: Capture) -> str:
    name = weight.removeprefix(capture.weight_prefix)
    return f"it writes the model's '{name}', and an engine has no state; is the model in eval mode?"


def _results(node: Node) -> Sequence[object]:
    value = value_of(node)
    return value if isinstance(value, tuple | list) else [value]
