"""Everything in which a call of a model could keep something, found without running it."""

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
from tensorkiln._torch.code import LIBRARIES, ZOOS, globals_in, is_users, is_zoos, names_in
from tensorkiln._torch.holders import Holder

# PyTorch's bookkeeping.
_NO_STATE = frozenset(vars(torch.nn.Module())) - {"training"}
_HOOKS = ("_forward_hooks", "_forward_pre_hooks")
_CALLED_UNNAMED = (
    "forward",
    *(f"__{name}__" for name in ("call", "getattr", "getitem", "setitem", "next", "enter", "exit")),
)
_CACHED_FUNCTION: Any = type(functools.cache(abs))
# A container with more items is a data set or a vocabulary, whose items are not looked into.
_MOST_ITEMS = 1000
_MOST_ARRAY_BYTES = 1 << 24
_MOST_OBJECTS = 20_000


@dataclasses.dataclass(frozen=True)
class _Lead:
    path: str
    value: Any
    #: Whether a module holds it, with only containers between.
    is_attribute: bool = False


class Reach:
    """It follows the user's code, into the fields that this names.

    The rest, such as a library's caches or the queue of a server that holds the model, may belong
    to other threads.
    """

    def __init__(self, model: object) -> None:
        #: The attributes of each module, with what their paths start with.
        self.tables: list[tuple[str, dict[str, Any]]] = []
        self.holders: list[Holder] = []
        #: Those of `functools`, which cannot be looked into.
        self.caches: list[Any] = []
        self._packages = {_package(getattr(getattr(model, "func", model), "__module__", ""))}
        self._names = set(_CALLED_UNNAMED)
        self._unnamed = collections.defaultdict[str, list[_Lead]](list)
        self._seen: dict[object, object] = {}
        self._objects = 0
        # Breadth first, so that a thing has its shortest path, and the limit drops the farthest.
        pending = collections.deque([_Lead("", model)])
        while pending:
            lead = pending.popleft()
            if id(lead.value) not in self._seen:
                pending.extend(self._enter(lead))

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
        if issubclass(kind, (*holders.CONTAINERS, tuple)):
            return self._in_container(lead)
        if kind is Holder:
            self.holders.append(value)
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
        if self._objects >= _MOST_OBJECTS or issubclass(kind, torch.Tensor | enum.Enum):
            return ()
        if kind in (types.FunctionType, _CACHED_FUNCTION):
            return self._in_function(value)
        if issubclass(kind, type):
            return self._in_class(value)
        if issubclass(kind, types.ModuleType):
            name = vars(value).get("__name__")
            return self._in_fields(str(name), value) if self._has_own_code(name) else ()
        is_record = kind is types.SimpleNamespace
        if is_zoos(kind) or (lead.is_attribute and (is_record or is_users(kind))):
            return self._in_object(path, value, wholly=True)
        if is_record or self._is_own(kind.__module__):
            return self._in_object(path or kind.__name__, value, wholly=False)
        return ()

    def _is_own(self, module: object) -> bool:
        """Whether a Python module is beside the model's code, or is not installed at all."""
        package = _package(module)
        is_apart = package not in self._packages and _is_installed(str(module))
        return package not in LIBRARIES and not is_apart

    def _has_own_code(self, module: object) -> bool:
        return self._is_own(module) and _package(module) not in ZOOS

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
            self._packages.add(_package(type(module).__module__))
            for table in (vars(module), module._buffers, module._parameters):
                if not isinstance(table, dict):  # TorchScript keeps its tensors elsewhere.
                    continue
                self._is_new(id(table), table)
                self.tables.append((prefix, table))
                for key, value in table.items():
                    if key not in _NO_STATE:
                        yield _Lead(prefix + key, value, True)
            yield _Lead(name, type(module))
            for hooks in _HOOKS:
                yield from (_Lead(name, hook) for hook in vars(module).get(hooks, {}).values())

    def _in_container(self, lead: _Lead) -> Iterable[_Lead]:
        value = lead.value
        self._is_new(id(value), value)
        if isinstance(value, np.ndarray):
            if value.nbytes <= _MOST_ARRAY_BYTES and not value.dtype.hasobject:
                self.holders.append(holders.of_container(lead.path, value))
            return ()
        if not isinstance(value, tuple):
            self.holders.append(holders.of_container(lead.path, value))
        items = value.values() if isinstance(value, dict) else value
        if len(value) > _MOST_ITEMS:
            return ()
        return [_Lead(lead.path, item, lead.is_attribute) for item in items]

    def _in_fields(self, path: str, owner: object) -> Iterator[_Lead]:
        self._objects += self._is_new(id(owner), owner)
        self.holders.append(holders.of_fields(path, owner, self._names))
        for name, value in list(vars(owner).items()):
            yield from self._once_named(name, _Lead(f"{path}.{name}", value))

    def _in_object(self, path: str, value: object, wholly: bool) -> Iterator[_Lead]:
        self._objects += self._is_new(id(value), value)
        kind = type(value)
        yield _Lead(path, kind)
        if kind.__dictoffset__:
            yield from [_Lead(path, vars(value))] if wholly else self._in_fields(path, value)
        for base in kind.__mro__:
            for name, member in vars(base).items() if "__slots__" in vars(base) else ():
                if isinstance(member, types.MemberDescriptorType):
                    slot = holders.of_slot(f"{path}.{name}", value, member)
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
            self.caches += [function] * self._has_own_code(function.__module__)
            return
        # A wrapper has taken the `__module__` of what it wraps.
        if not self._has_own_code(function.__globals__.get("__name__")):
            return
        code = function.__code__
        for name in sorted(names_in([code]) - self._names):
            self._names.add(name)
            yield from self._unnamed.pop(name, ())
        yield from self._in_fields(code.co_name, function)
        yield _Lead(code.co_name, (function.__defaults__, function.__kwdefaults__))
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            if self._is_new(id(cell), cell):
                yield _Lead(name, holders.of_cell(name, cell))
        for name in globals_in(code):
            if self._is_new((id(function.__globals__), name), function):
                yield _Lead(name, holders.of_variable(name, function.__globals__))


def _package(module: object) -> str:
    return str(module).partition(".")[0]


@functools.cache
def _is_installed(module: str) -> bool:
    fields = vars(sys.modules[module]) if module in sys.modules else {}
    place = fields.get("__file__") or next(iter(fields.get("__path__", ())), "")
    return not {"site-packages", "dist-packages"}.isdisjoint(Path(place).parts)
