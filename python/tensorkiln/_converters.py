"""The user's own converters, and the table of all."""

import contextvars
import dataclasses
import inspect
import os
import threading
import traceback
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

from tensorkiln import _native
from tensorkiln._errors import Decline, InputError, UnsupportedError
from tensorkiln._graph import Graph
from tensorkiln._options import expect_choice, is_tensorrt

Converter = Callable[..., Any]
#: A name, a value, and whether that is its default.
Argument = tuple[str, object, bool]
_Function = TypeVar("_Function", bound=Converter)

# The registry holds places in this list.
_FUNCTIONS: list[Converter] = []
_LOCK = threading.Lock()

#: While `tk.testing` compiles a model: each ATen operator that was converted, with its origin.
CONVERSIONS = contextvars.ContextVar[set[tuple[str, int]] | None]("conversions", default=None)


def converter(
    key: str, *, target: str | None = None, versions: Mapping[str, str] | None = None
) -> Callable[[_Function], _Function]:
    """Registers `function(graph, *the operator's arguments)`, which then wins over ours.

    Args:
        key: Such as "aten::tanh" (every overload), "aten::add.Tensor", "mylib::swish",
            "onnx::Relu", "com.example::Op" or "mxnet::Pooling".
        target: The only target that it applies to.
        versions: The versions that it applies to, as in `{"torch": ">=2.8,<3"}`.
    """
    if not isinstance(key, str):
        raise InputError(f"key must be such as 'aten::tanh' or 'aten::add.Tensor'; got {key!r}")
    if target is not None:
        expect_choice("target", target, "cpu", "cuda", "tensorrt")
    versions = {} if versions is None else versions
    if not isinstance(versions, Mapping) or not all(isinstance(v, str) for v in versions.values()):
        raise InputError(f"versions must be such as {{'torch': '>=2.8,<3'}}; got {versions!r}")
    for name in versions:
        expect_choice("a key of versions", name, "torch", "opset", "tensorrt", "tensorrt_rtx")

    def register(function: _Function) -> _Function:
        if not callable(function):
            raise InputError(f"a converter must be a function; got {function!r}")
        with _LOCK:
            _FUNCTIONS.append(function)
            _native.add_converter(key, len(_FUNCTIONS) - 1, target or "", dict(versions))
        return function

    return register


@dataclasses.dataclass(frozen=True)
class PluginConverter:
    """Stands for a converter that a plugin registered."""

    key: str


def users_converter(importer: _native.Importer, key: str) -> Converter | PluginConverter | None:
    number = _native.find_converter(importer, key)
    if number is None:
        return None
    return PluginConverter(key) if number < 0 else _FUNCTIONS[number]


def describe_absence(key: str) -> str:
    """For an operator to which no converter applies."""
    return _native.describe_absence(key)


def run_numbered(number: int, *call: Any) -> list[_native.Value]:
    """The way in from the native front ends."""
    return run_converter(_FUNCTIONS[number], *call)


def run_converter(
    function: Converter,
    builder: _native.Builder,
    operands: Sequence[Argument],
    attributes: Sequence[Argument],
) -> list[_native.Value]:
    """Raises Decline if the converter does, and UnsupportedError if it fails."""
    # It need not name an attribute or a trailing operand that has its default.
    parameters = inspect.signature(function).parameters
    if not any(
        each.kind in (each.VAR_POSITIONAL, each.VAR_KEYWORD) for each in parameters.values()
    ):
        room = sum(each.kind != each.KEYWORD_ONLY for each in parameters.values()) - 1
        while len(operands) > room and operands and operands[-1][2]:
            operands = operands[:-1]
        attributes = [each for each in attributes if each[0] in parameters or not each[2]]

    graph = Graph(builder)
    try:
        args = [graph._wrap(value) for _, value, _ in operands]
        kwargs = {name: graph._wrap(value) for name, value, _ in attributes}
        return graph._results(function(graph, *args, **kwargs))
    except Decline:
        raise
    except Exception as error:
        raise UnsupportedError(
            f"its converter failed{_users_line(error)}\n      {type(error).__name__}: {error}"
        ) from error
    finally:
        graph._close()


def _users_line(error: Exception) -> str:
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        folders = frame.filename.split(os.sep)
        if os.path.dirname(frame.filename) != os.path.dirname(__file__) and not (
            "site-packages" in folders and {"torch", "numpy"} & set(folders)
        ):
            source = f": {frame.line}" if frame.line else ""
            return f" at {frame.filename}:{frame.lineno}, in {frame.name}{source}"
    return ""


@dataclasses.dataclass(frozen=True)
class Operator:
    """A row of the support table."""

    name: str
    frontend: str
    #: The only target that it applies to, or None for all.
    target: str | None
    versions: dict[str, str]
    #: Whether it was registered with `converter`, or by a plugin.
    user: bool
    #: For TensorRT, the conditions on its attributes and types.
    limits: tuple[str, ...] = ()


def operators(frontend: str | None = None, target: str | None = None) -> list[Operator]:
    """The converters in the registry, by name. Other operators may decompose into these.

    For a TensorRT target, such as "tensorrt:8.6", they are the ONNX operators that it takes.
    """
    if frontend is not None:
        expect_choice("frontend", frontend, "aten", "onnx", "mxnet")
    if target is not None and is_tensorrt(target):
        return [
            Operator(key, owner, "tensorrt", versions, user, tuple(limits))
            for key, owner, versions, user, limits in _native.tensorrt_rows(target)
            if frontend in (None, owner)
        ]
    if target is not None:
        expect_choice("target", target, "cpu", "cuda", "tensorrt")
    return [
        Operator(key, owner, only or None, versions, user)
        for key, owner, only, versions, user in _native.converter_rows()
        if frontend in (None, owner) and (target is None or only in ("", target))
    ]
