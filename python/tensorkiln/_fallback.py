"""Runs the partitions of an engine that were left to PyTorch.

A partition is JSON: `{"inputs": count, "calls": [...], "outputs": [...]}`. Values are numbered,
the inputs first and then each call's result. A call is `{"op", "args", "kwargs"}`, and an argument
is a JSON scalar, a list, or an object with one key, which `_decode` reads.
"""

import contextlib
import json
import math
import operator
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any, cast

from tensorkiln._allowed_operators import CLOSED_NAMESPACES, find_operator, is_allowed
from tensorkiln._errors import FormatError, InputError, UnsupportedError

#: Arithmetic on sizes and on numbers taken from tensors.
ARITHMETIC: Mapping[str, Callable[..., Any]] = {
    name: getattr(operator, name)
    for name in (
        *("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "neg", "abs", "getitem"),
        *("eq", "ne", "lt", "le", "gt", "ge", "and_", "or_"),
    )
} | {
    "ceil": math.ceil,
    "floor": math.floor,
    "trunc": math.trunc,
    "round": round,
    "_sym_sqrt": math.sqrt,
    "sym_float": float,
    "sym_int": int,
    "sym_max": max,
    "sym_min": min,
    "sym_not": operator.not_,
    "sym_sum": lambda *numbers: sum(numbers),
}

#: Calls an operator that writes its arguments on copies of them.
ON_COPIES = "higher_order::auto_functionalized_v2"

_Argument = Callable[[list[Any]], Any]


def _on_numbers(name: str) -> Callable[..., Any]:
    """Python's integers and lists could grow to any size, and so must fit a tensor's sizes."""
    function = ARITHMETIC[name]
    if name == "getitem":
        return function

    def checked(*numbers: Any) -> Any:
        if name == "sym_sum" and len(numbers) == 1 and isinstance(numbers[0], list | tuple):
            numbers = tuple(numbers[0])
        are_small = all(
            isinstance(each, float | complex) or (isinstance(each, int) and each.bit_length() <= 64)
            for each in numbers
        )
        are_two_integers = [isinstance(each, int) for each in numbers[:2]] == [True, True]
        grows = are_two_integers and (
            (name == "pow" and abs(numbers[0]) > 1 and numbers[1] > 64)
            or (name == "round" and numbers[1] < -64)
        )
        if not are_small or grows:
            raise InputError(f"{name} in a PyTorch partition takes numbers that fit 64 bits")
        return function(*numbers)

    return checked


def load(text: bytes, device: str) -> "Partition":
    try:
        import torch
    except ImportError as error:
        raise UnsupportedError(
            f"the engine leaves some operators to PyTorch, which {sys.executable} cannot import: "
            f"{error}\n  Install PyTorch, or build the engine with fallback=False to see what "
            "needs a converter."
        ) from error
    if device != "cpu" and not torch.cuda.is_available():
        raise UnsupportedError(
            f"the engine leaves some operators to PyTorch, which cannot use {device} here"
        )
    try:
        return Partition(torch, json.loads(text), device)
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise FormatError(f"a PyTorch partition is malformed: {error!r}") from error


class Partition:
    """Takes and gives DLPack capsules. Safe from many threads."""

    def __init__(self, torch: Any, program: Mapping[str, Any], device: str) -> None:
        self._torch = torch
        self._device = torch.device(device)
        self._last_readers: dict[int, int] = {}
        self._calls: list[tuple[Callable[..., Any], _Argument, dict[str, _Argument]]] = []
        for call in program["calls"]:
            kwargs = {name: self._decode(each) for name, each in call["kwargs"].items()}
            self._calls.append((self._find(call["op"]), self._decode(call["args"]), kwargs))
        self._outputs = self._decode(program["outputs"])
        self._finished: list[list[int]] = [[] for _ in range(len(self._calls) + 1)]
        for value, reader in self._last_readers.items():
            self._finished[reader].append(value)

    def __call__(self, capsules: Sequence[object], stream: int) -> list[object]:
        torch = self._torch
        with self._on(stream), torch.no_grad(), torch._C._DisableAutocast():
            values = [torch._C._from_dlpack(capsule) for capsule in capsules]
            for (function, args, kwargs), finished in zip(
                self._calls, self._finished, strict=False
            ):
                named = {name: each(values) for name, each in kwargs.items()}
                values.append(function(*args(values), **named))
                for value in finished:
                    values[value] = None
            return [
                torch._C._to_dlpack(result.detach().resolve_conj().resolve_neg().to(self._device))
                for result in self._outputs(values)
            ]

    def _on(self, stream: int) -> contextlib.AbstractContextManager[Any]:
        torch, device = self._torch, self._device
        if device.type == "cpu" or torch.cuda.current_stream(device).cuda_stream == stream:
            return contextlib.nullcontext()
        cuda = torch.cuda
        chosen = cuda.ExternalStream(stream, device) if stream else cuda.default_stream(device)
        context: contextlib.AbstractContextManager[Any] = cuda.stream(chosen)
        return context

    def _find(self, key: str) -> Callable[..., Any]:
        namespace, _, name = key.partition("::")
        if namespace == "python":
            return _on_numbers(name)
        if key == ON_COPIES:
            return cast(Callable[..., Any], getattr(self._torch.ops.higher_order, name))
        if namespace == "torchvision":
            with contextlib.suppress(ImportError):
                import torchvision  # noqa: F401
        found = find_operator(self._torch, key)
        if found is None and namespace not in CLOSED_NAMESPACES:
            raise UnsupportedError(
                f"the engine leaves {key} to PyTorch, which has no such operator here; import the "
                "library that registers it before you load the engine"
            )
        if not is_allowed(self._torch, key):
            raise UnsupportedError(f"the engine calls {key}, which an engine may not")
        return cast(Callable[..., Any], found)

    def _decode(self, argument: Any) -> _Argument:
        if isinstance(argument, list):
            items = [self._decode(item) for item in argument]
            return lambda values: [item(values) for item in items]
        if isinstance(argument, dict):
            [(kind, text)] = argument.items()
            if kind == "value":
                self._last_readers[text] = len(self._calls)
                return operator.itemgetter(text)
            argument = self._constant(kind, text)
        return lambda values: argument

    def _constant(self, kind: str, text: Any) -> object:
        if kind == "device":
            return self._device
        if kind == "operator":
            return self._find(text)
        if kind == "complex":
            return complex(*text)
        member = vars(self._torch)[text]
        if kind not in ("dtype", "layout", "memory_format") or type(member).__name__ != kind:
            raise ValueError(f"{text} is no {kind}")
        return member
