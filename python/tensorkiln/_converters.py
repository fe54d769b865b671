"""The user's own converters, and the table of all."""

import dataclasses
import re
import threading
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from tensorkiln import _native
from tensorkiln._errors import InputError
from tensorkiln._options import expect_choice

Converter = Callable[..., Any]
_Function = TypeVar("_Function", bound=Converter)

# The registry holds places in this list.
_FUNCTIONS: list[Converter] = []
_LOCK = threading.Lock()


def converter(
    key: str, *, target: str | None = None, versions: Mapping[str, str] | None = None
) -> Callable[[_Function], _Function]:
    """Registers `function(graph, *the operator's arguments)`, which then wins over ours.

    Args:
        key: Such as "aten::tanh" (every overload), "aten::add.Tensor" or "mylib::swish".
        target: The only target that it applies to.
        versions: The versions that it applies to, as in `{"torch": ">=2.8,<3"}`.
    """
    if not isinstance(key, str) or not re.fullmatch(r"[\w.]+::\w+(\.\w+)?", key):
        raise InputError(f"key must be such as 'aten::tanh' or 'aten::add.Tensor'; got {key!r}")
    if target is not None:
        expect_choice("target", target, "cpu", "cuda", "tensorrt")
    versions = {} if versions is None else versions
    if not isinstance(versions, Mapping) or not all(isinstance(v, str) for v in versions.values()):
        raise InputError(f"versions must be such as {{'torch': '>=2.8,<3'}}; got {versions!r}")
    for name in versions:
        expect_choice("a key of versions", name, "torch", "opset", "tensorrt")

    def register(function: _Function) -> _Function:
        if not callable(function):
            raise InputError(f"a converter must be a function; got {function!r}")
        with _LOCK:
            _FUNCTIONS.append(function)
            _native.add_converter(key, len(_FUNCTIONS) - 1, target or "", dict(versions))
        return function

    return register


def users_converter(importer: _native.Importer, key: str) -> Converter | None:
    number = _native.find_converter(importer, key)
    return None if number is None else _FUNCTIONS[number]


def describe_absence(key: str) -> str:
    """For an operator to which no converter applies."""
    conditions = " or for ".join(dict.fromkeys(_native.converter_conditions(key)))
    return f"{key} has no converter" + f" here, only for {conditions}" * bool(conditions)


@dataclasses.dataclass(frozen=True)
class Operator:
    """A row of the support table."""

    name: str
    frontend: str
    #: The only target that it applies to, or None for all.
    target: str | None
    versions: dict[str, str]
    #: Whether it was registered with `converter`.
    user: bool


def operators(frontend: str | None = None, target: str | None = None) -> list[Operator]:
    """The converters in the registry, by name. Other operators may decompose into these."""
    if frontend is not None:
        expect_choice("frontend", frontend, "aten")
    if target is not None:
        expect_choice("target", target, "cpu", "cuda", "tensorrt")
    rows = [
        Operator(key, "aten", only or None, versions, user)
        for key, only, versions, user in _native.converter_rows()
        if target is None or only == target or (not only and target != "tensorrt")
    ]
    return sorted(rows, key=lambda row: row.name)
