"""Everything in which a call of a model could keep something, found without running it."""

import argparse
import collections
import dataclasses
import enum
import functools
import sys
import types
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch

from tensorkiln._torch import holders
from tensorkiln._torch.code import (
    LIBRARIES,
    ZOOS,
    globals_in,
    is_users,
    is_zoos,
    names_in,
    package_of,
)
from tensorkiln._torch.holders import Holder

# PyTorch's bookkeeping.
_NO_STATE = frozenset(vars(torch.nn.Module())) - {"training"}
_HOOKS = ("_forward_hooks", "_forward_pre_hooks")
_WIRING = (
    "_modules",
    "_forward_hooks_always_called",
    *_HOOKS,
    *(f"{hooks}_with_kwargs" for hooks in _HOOKS),
)
_CALLED_UNNAMED = (
    "forward",
    *(f"__{name}__" for name in ("call", "getattr", "getitem", "setitem", "next", "enter", "exit")),
)
_PLAIN = frozenset({type(None), bool, int, float, str, bytes})
_CONTAINERS = (*holders.CONTAINERS, tuple, np.ndarray)
_RECORDS = (types.SimpleNamespace, argparse.Namespace)
_CACHED_FUNCTION: Any = type(functools.cache(abs))
# A container with more items is a data set or a vocabulary, whose items are not looked into.
_MOST_ITEMS = 1000
_MOST_ARRAY_BYTES = 1 << 24
# For all that is outside the model. An item that is only compared costs 1, as do 8 bytes.
_BUDGET = 2_000_000
_COST_OF_A_LEAD = 20


@dataclasses.dataclass(slots=True)
class _Lead:
    path: str
    value: Any
    #: Whether a module holds it, with only containers between.
    is_attribute: bool = False


@dataclasses.dataclass
class Stores:
    #: The attributes of each module, with what their paths start with.
    tables: list[tuple[str, dict[str, Any]]] = dataclasses.field(default_factory=list)
    #: Their submodules and hooks.
    wiring: list[dict[Any, Any]] = dataclasses.field(default_factory=list)
    holders: list[Holder] = dataclasses.field(default_factory=list)
    #: Those of `functools`, which can only be emptied.
    caches: list[Any] = dataclasses.field(default_factory=list)


class Reach:
    """`inside` is the model's attributes, with the containers and objects that these are."""

    def __init__(self, model: object) -> None:
        self._packages = {package_of(getattr(getattr(model, "func", model), "__module__", ""))}
        self._names = set(_CALLED_UNNAMED)
        self._unnamed = collections.defaultdict[str, list[_Lead]](list)
        self._seen: dict[object, object] = {}
        self._outward = [_Lead("", model)]
        self._budget = sys.maxsize
        owner = getattr(model, "__self__", model)
        leads = self._in_module("", owner) if isinstance(owner, torch.nn.Module) else ()
        self.inside = self._follow(leads, only_inside=True)

    @functools.cached_property
    def outside(self) -> Stores:
        """It follows the user's code, into the fields that this names.

        The rest, such as a library's caches or the queue of a server that holds the model, may
        belong to other threads.
        """
        self._budget = _BUDGET
        return self._follow(self._outward, only_inside=False)

    def _follow(self, leads: Iterable[_Lead], only_inside: bool) -> Stores:
        """Breadth first, so that a thing has its shortest path, and a limit drops the farthest."""
        self._found = Stores()
        pending = collections.deque(leads)
        while pending:
            lead = pending.popleft()
            kind = type(lead.value)
            if id(lead.value) in self._seen or kind in _PLAIN or issubclass(kind, torch.Tensor):
                continue
            if only_inside and not (issubclass(kind, _CONTAINERS) or _is_held_object(lead)):
                self._outward.append(lead)
            else:
                pending.extend(self._enter(lead))
        return self._found

    def _affords(self, cost: int) -> bool:
        if cost > self._budget:
            return False
        self._budget -= cost
        return True

    def _is_new(self, key: object, value: object) -> bool:
        """The value is kept, so that no other gets its identity."""
        is_new = key not in self._seen
        self._seen[key] = value
        return is_new

    def _enter(self, lead: _Lead) -> Iterable[_Lead]:
        # `isinstance` would run the code of a proxy.
        path, value, kind = lead.path, lead.value, type(lead.value)
        if issubclass(kind, torch.nn.Module):
            return self._in_module(path, value)
        if issubclass(kind, _CONTAINERS):
            return self._in_container(lead)
        if Holder in kind.__mro__:
            self._found.holders.append(value)
            return [_Lead(value.path, each) for each in value.read()]
        if issubclass(kind, functools.partial):
            return [
                _Lead(path, value.func),
                _Lead(path or "arguments", (value.args, value.keywords)),
            ]
        if kind is types.MethodType:
            return [_Lead(path, value.__self__), _Lead(path, value.__func__)]
        if kind in (staticmethod, classmethod, property):
            return [_Lead(path, value.fget if kind is property else value.__func__)]
        if issubclass(kind, enum.Enum):
            return ()
        if kind in (types.FunctionType, _CACHED_FUNCTION):
            return self._in_function(value)
        if issubclass(kind, type):
            return self._in_class(value)
        if issubclass(kind, types.ModuleType):
            name = vars(value).get("__name__")
            return self._in_fields(str(name), value) if self._has_own_code(name) else ()
        if is_zoos(kind) or _is_held_object(lead):
            return self._in_object(path, value, wholly=True)
        if kind in _RECORDS or self._is_own(kind.__module__):
            return self._in_object(path or kind.__name__, value, wholly=False)
        return ()

    def _is_own(self, module: object) -> bool:
        """Whether a Python module is beside the model's code, or is not installed at all."""
        package = package_of(module)
        is_apart = package not in self._packages and _is_installed(str(module))
        return package not in LIBRARIES and not is_apart

    def _has_own_code(self, module: object) -> bool:
        return self._is_own(module) and package_of(module) not in ZOOS

    def _once_named(self, name: str, lead: _Lead) -> Iterator[_Lead]:
        if name in self._names:
            yield lead
        else:
            self._unnamed[name].append(lead)

    def _in_module(self, path: str, root: torch.nn.Module) -> Iterator[_Lead]:
        for name, module in root.named_modules(prefix=path):
            if not self._is_new(id(module), module):
                continue
            prefix = f"{name}." if name else ""
            self._packages.add(package_of(type(module).__module__))
            for table in (vars(module), module._buffers, module._parameters):
                if not isinstance(table, dict):  # TorchScript keeps its tensors elsewhere.
                    continue
                self._is_new(id(table), table)
                self._found.tables.append((prefix, table))
                for key, value in table.items():
                    if key not in _NO_STATE:
                        yield _Lead(prefix + key, value, True)
            wiring = map(vars(module).get, _WIRING)
            self._found.wiring += [table for table in wiring if isinstance(table, dict)]
            yield _Lead(name, type(module))
            for hooks in _HOOKS:
                yield from (_Lead(name, hook) for hook in vars(module).get(hooks, {}).values())

    def _in_container(self, lead: _Lead) -> Iterator[_Lead]:
        path, value = lead.path, lead.value
        self._is_new(id(value), value)
        if type(value).__dictoffset__ and type(value) is not collections.OrderedDict:
            yield _Lead(path, vars(value))
        if isinstance(value, np.ndarray):
            is_small = value.nbytes <= _MOST_ARRAY_BYTES and not value.dtype.hasobject
            if is_small and self._affords(value.nbytes // 8):
                self._found.holders.append(holders.Elements(path, np.asarray(value)))
            return
        if not self._affords(len(value)):
            return
        if not isinstance(value, tuple):
            self._found.holders.append(holders.Items(path, value))
        if len(value) <= _MOST_ITEMS and self._affords(len(value) * _COST_OF_A_LEAD):
            for item in list(dict.values(value) if isinstance(value, dict) else value):
                yield _Lead(path, item, lead.is_attribute)

    def _in_fields(self, path: str, owner: object) -> Iterator[_Lead]:
        self._is_new(id(owner), owner)
        self._found.holders.append(holders.Fields(path, owner, self._names))
        for name, value in list(vars(owner).items()):
            yield from self._once_named(name, _Lead(f"{path}.{name}", value))

    def _in_object(self, path: str, value: object, wholly: bool) -> Iterator[_Lead]:
        self._is_new(id(value), value)
        kind = type(value)
        yield _Lead(path, kind)
        if kind.__dictoffset__:
            yield from [_Lead(path, vars(value))] if wholly else self._in_fields(path, value)
        for base in kind.__mro__:
            for name, member in vars(base).items() if "__slots__" in vars(base) else ():
                if isinstance(member, types.MemberDescriptorType):
                    slot = holders.Slot(f"{path}.{name}", value, member)
                    yield from self._once_named(name, _Lead(path, slot))

    def _in_class(self, kind: type) -> Iterator[_Lead]:
        if self._has_own_code(kind.__module__) and not issubclass(kind, enum.Enum):
            yield from self._in_fields(kind.__name__, kind)
        self._is_new(id(kind), kind)
        yield from (_Lead("", base) for base in kind.__bases__)

    def _in_function(self, function: Any) -> Iterator[_Lead]:
        self._is_new(id(function), function)
        yield _Lead("", vars(function).get("__wrapped__"))
        if isinstance(function, _CACHED_FUNCTION):
            self._found.caches.append(function)
            return
        # A wrapper has taken the `__module__` of what it wraps.
        if not self._has_own_code(function.__globals__.get("__name__")):
            return
        code = function.__code__
        for name in sorted(names_in([code]) - self._names):
            self._names.add(name)
            yield from self._unnamed.pop(name, ())
            # For an import inside the function.
            for module in (name, f"{function.__globals__.get('__package__')}.{name}"):
                yield _Lead(name, sys.modules.get(module))
        yield from self._in_fields(code.co_name, function)
        yield _Lead(code.co_name, (function.__defaults__, function.__kwdefaults__))
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            if self._is_new(id(cell), cell):
                yield _Lead(name, holders.Slot(name, cell, holders.CELL))
        for name in globals_in(code, "LOAD_GLOBAL", "STORE_GLOBAL", "DELETE_GLOBAL"):
            if self._is_new((id(function.__globals__), name), function):
                yield _Lead(name, holders.Global(name, function.__globals__))


def _is_held_object(lead: _Lead) -> bool:
    kind = type(lead.value)
    is_object = not issubclass(kind, torch.nn.Module | type | types.ModuleType | enum.Enum)
    return lead.is_attribute and is_object and (kind in _RECORDS or is_users(kind))


@functools.cache
def _is_installed(module: str) -> bool:
    fields = vars(sys.modules[module]) if module in sys.modules else {}
    place = fields.get("__file__") or next(iter(fields.get("__path__", ())), "")
    return not {"site-packages", "dist-packages"}.isdisjoint(Path(place).parts)
