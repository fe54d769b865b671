"""What a class's call can reach in Python's code, found without running it."""

import dis
import functools
import inspect
import sys
import types
from collections.abc import Iterable, Iterator, Set
from typing import Any

LIBRARIES = frozenset({"torch", "numpy", "tensorkiln", *sys.stdlib_module_names}) - {"__main__"}
#: Their decorators and base classes keep books, on which a model's results do not depend.
ZOOS = frozenset({"timm", "transformers"})


def package_of(module: object) -> str:
    return str(module).partition(".")[0]


def is_users(thing: object) -> bool:
    """The code of PyTorch and of Python changes with their releases, and means the same."""
    return package_of(getattr(thing, "__module__", "")) not in LIBRARIES


def is_zoos(kind: type) -> bool:
    return any(package_of(base.__module__) in ZOOS for base in kind.__mro__)


def layers_of(function: Any) -> Iterator[tuple[str, types.FunctionType]]:
    """The user's code in it: the function itself, and then its decorators, each with an "@"."""
    wrappers: list[Any] = []
    inner = inspect.unwrap(function, stop=wrappers.append)
    if isinstance(inner, types.FunctionType) and is_users(inner):
        yield "", inner
    # A wrapper has taken the `__module__` of what it wraps.
    own = [
        each
        for each in reversed(wrappers)
        if isinstance(each, types.FunctionType)
        and package_of(each.__globals__.get("__name__", "")) not in LIBRARIES | ZOOS
    ]
    for count, wrapper in enumerate(own, 1):
        yield "@" * count, wrapper


def methods_named(kind: type, names: Set[str]) -> Iterator[tuple[str, types.FunctionType]]:
    """Those methods, and each method or property that they name, and so on.

    One that is overridden has a "super." before its name.
    """
    members = {name for base in filter(is_users, kind.__mro__) for name in vars(base)}
    pending, seen = sorted(members & names), set()
    while pending:
        name = pending.pop()
        if name in seen:
            continue
        seen.add(name)
        definitions = [vars(base)[name] for base in kind.__mro__ if name in vars(base)]
        for level, member in enumerate(definitions):
            member = member.fget if isinstance(member, property) else member
            if isinstance(member, types.FunctionType | staticmethod | classmethod):
                for mark, method in layers_of(getattr(member, "__func__", member)):
                    yield "super." * level + name + mark, method
                    pending += sorted(members & names_in([method.__code__]))


def bound_values(function: types.FunctionType) -> Iterator[tuple[Any, object]]:
    """Its defaults, its closure and the globals that it reads."""
    yield from enumerate(function.__defaults__ or ())
    yield from (function.__kwdefaults__ or {}).items()
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        try:
            yield name, cell.cell_contents
        except ValueError:  # It has no value yet.
            continue
    for name in globals_in(function.__code__, "LOAD_GLOBAL"):
        if name in function.__globals__:
            yield name, function.__globals__[name]


def codes_in(codes: Iterable[types.CodeType]) -> Iterator[types.CodeType]:
    """With those of their inner functions."""
    for code in codes:
        yield code
        yield from codes_in(each for each in code.co_consts if isinstance(each, types.CodeType))


def names_in(codes: Iterable[types.CodeType]) -> frozenset[str]:
    return frozenset(name for code in codes_in(codes) for name in code.co_names)


@functools.lru_cache(maxsize=1024)
def globals_in(code: types.CodeType, *instructions: str) -> list[str]:
    steps = (step for each in codes_in([code]) for step in dis.get_instructions(each))
    return sorted({step.argval for step in steps if step.opname in instructions})
