"""Splits a graph between the engine and PyTorch, and writes down PyTorch's part."""

import itertools
import json
import operator
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any

import torch
from torch._ops import OpOverload
from torch.fx import Node

from tensorkiln import _fallback, _native
from tensorkiln._allowed_operators import is_allowed
from tensorkiln._errors import UnsupportedError
from tensorkiln._torch.complex_values import ON_PAIRS
from tensorkiln._torch.control import CONTROL_FLOW
from tensorkiln._torch.lowering import pure_key
from tensorkiln._torch.nodes import is_step, operator_key, value_of
from tensorkiln._torch.origins import origin_of


def producer(node: Node) -> Node:
    """The call, of which the node may select one result."""
    while node.target is operator.getitem:
        node = node.all_input_nodes[0]
    return node


def split(
    steps: Sequence[Node], refused: Collection[Node], idle: Collection[int], min_calls: int
) -> Iterator[tuple[bool, list[Node]]]:
    """The pieces in order, and whether the engine runs each. `idle` are calls with no node."""
    if not any(node in refused for node in steps):
        yield True, list(steps)
        return
    places = {node: index for index, node in enumerate(steps)}
    uncounted = set(idle)

    def earlier_steps(node: Node) -> Iterator[int]:
        for operand in node.all_input_nodes:
            yield from [places[operand]] if operand in places else earlier_steps(operand)

    # The same seed then gives the same numbers as in the model.
    draws = [node for node in steps if node in refused and _is_random(node)]
    previous_draw = {node: [places[earlier]] for earlier, node in itertools.pairwise(draws)}

    def calls(node: Node) -> Iterator[int]:
        """With those such as `nn.Identity` that stand next to it."""
        yield origin_of(node)
        for direction in () if node in refused else (1, -1):
            neighbour = origin_of(node) + direction
            while neighbour in uncounted:
                uncounted.remove(neighbour)
                yield neighbour
                neighbour += direction

    units = [
        (
            node in refused,
            is_pinned(node),
            [*earlier_steps(node), *previous_draw.get(node, ())],
            list(calls(node)),
        )
        for node in steps
    ]
    for is_taken, indices in _native.partition(units, min_calls):
        yield is_taken, [steps[index] for index in indices]


def is_pinned(node: Node) -> bool:
    """Whether a partition could not run it, or would not see the strides that it relies on."""
    key = pure_key(node)
    if key in CONTROL_FLOW or key.startswith(("aten::as_strided", "tensorkiln::")):
        return True
    if ON_PAIRS in node.meta:
        return True
    return key != _fallback.ON_COPIES and not (
        isinstance(node.target, OpOverload) and is_allowed(torch, key)
    )


class ProgramWriter:
    """Writes what `_fallback` reads.

    `crosses` says whether a node's value can be handed over. What cannot, such as a size or a
    sparse tensor, is computed again. `outer` has the arguments of the bodies' parameters.
    """

    def __init__(
        self, steps: Sequence[Node], crosses: Callable[[Node], bool], outer: Mapping[Node, Any]
    ) -> None:
        self.inputs: list[Node] = []
        self._steps = dict.fromkeys(steps)
        self._crosses = crosses
        self._outer = outer
        self._calls: list[dict[str, Any]] = []
        self._references: dict[Node, dict[str, int]] = {}
        self._results: list[dict[str, int]] = []
        for node in steps:
            self._encode(node)

    def finish(self, outputs: Sequence[Node]) -> str:
        results = [self._encode(node) for node in outputs]
        # Only now is it known how many inputs the calls' numbers follow.
        for index, reference in enumerate(self._results):
            reference["value"] = len(self.inputs) + index
        return json.dumps({"inputs": len(self.inputs), "calls": self._calls, "outputs": results})

    def _call(self, key: str, args: list[Any], kwargs: Mapping[str, Any]) -> dict[str, int]:
        self._calls.append({"op": key, "args": args, "kwargs": kwargs})
        self._results.append({})
        return self._results[-1]

    def _encode(self, argument: Any) -> Any:
        if isinstance(argument, Node):
            if argument in self._outer:
                return self._encode(self._outer[argument])
            if argument not in self._references:
                self._references[argument] = self._define(argument)
            return self._references[argument]
        if isinstance(argument, list | tuple):
            return [self._encode(item) for item in argument]
        if argument is None or isinstance(argument, bool | int | float | str):
            return argument
        if isinstance(argument, torch.dtype | torch.layout | torch.memory_format):
            return {type(argument).__name__: str(argument).removeprefix("torch.")}
        if isinstance(argument, torch.device):
            return {"device": None}
        if isinstance(argument, complex):
            return {"complex": [argument.real, argument.imag]}
        if isinstance(argument, OpOverload) and is_allowed(torch, operator_key(argument)):
            return {"operator": operator_key(argument)}
        raise UnsupportedError(f"an engine cannot hold the argument {argument!r}")

    def _define(self, node: Node) -> dict[str, int]:
        if producer(node) not in self._steps and self._crosses(node):
            return self._add_input(node)
        key = pure_key(node)
        name = getattr(node.target, "__name__", "")
        if not isinstance(node.target, OpOverload) and name in _fallback.ARITHMETIC:
            key = f"python::{name}"
        elif node.op != "call_function" or is_pinned(node):
            raise UnsupportedError(f"{key} cannot be left to PyTorch")
        # An operand arrives dense, which may rule out a view that its own strides allowed.
        if key in ("aten::view.default", "aten::_unsafe_view.default"):
            key = "aten::reshape.default"
        args = self._encode(node.args)
        return self._call(key, args, {k: self._encode(v) for k, v in node.kwargs.items()})

    def _add_input(self, node: Node) -> dict[str, int]:
        reference = {"value": len(self.inputs)}
        self.inputs.append(node)
        value = value_of(node)
        if not isinstance(value, torch.Tensor):
            return self._call("aten::item.default", [reference], {})
        return reference


def handed_on(
    steps: Sequence[Node], crosses: Callable[[Node], bool], live: set[Node]
) -> list[Node]:
    """The results of a piece that something outside it needs."""
    inside = set(steps)

    def is_needed(node: Node) -> bool:
        """By a call outside, directly or through what that call would compute again."""
        for user in filter(live.__contains__, node.users):
            if user.op == "output" or (is_step(user) and user not in inside):
                return True
            is_handed_over = crosses(user) and isinstance(value_of(user), torch.Tensor)
            if not is_handed_over and is_needed(user):
                return True
        return False

    results = [
        result
        for step in steps
        for result in (step.users if _is_tuple(step) else [step])
        if result in live and isinstance(value_of(result), torch.Tensor) and crosses(result)
    ]
    # One that gives a size its value is needed by whatever has that size.
    return [
        node for node in results if is_needed(node) or producer(node).meta.get("unbacked_bindings")
    ]


def _is_random(node: Node) -> bool:
    return torch.Tag.nondeterministic_seeded in getattr(node.target, "tags", ())


def _is_tuple(node: Node) -> bool:
    return isinstance(value_of(node), tuple | list)
