"""Undoes what running a model does to its own attributes."""

import collections
import contextlib
import dataclasses
import operator
import sys
import types
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import torch

#: A tensor's path in the model, the tensor, and what took its place.
Replacement = tuple[str, torch.Tensor, object]

_CONTAINERS = (dict, list, set, collections.deque, np.ndarray)
# PyTorch's bookkeeping. A recurrent layer lists its weights anew whenever export swaps them.
_NO_STATE = frozenset(vars(torch.nn.Module())) - {"training"}
_DERIVED = ("_flat_weights", "_flat_weight_refs")
# A container with more items is a data set or a vocabulary, whose items are not looked into.
_MOST_ITEMS = 1000
_MOST_ARRAY_BYTES = 1 << 24


@dataclasses.dataclass
class Changes:
    #: The tensors that were a module's attribute, and have been replaced.
    replaced: list[Replacement] = dataclasses.field(default_factory=list)
    #: The paths of all other attributes that have changed, or whose contents have.
    others: list[str] = dataclasses.field(default_factory=list)
    #: Those among them where a number has changed or a container has grown.
    counted: list[str] = dataclasses.field(default_factory=list)

    def paths(self) -> list[str]:
        return [*self.others, *(path for path, _, _ in self.replaced)]


def path_of(tensor: torch.Tensor, model: torch.nn.Module | None) -> str | None:
    """The tensor's path, if it is one of the model's own."""
    tables = _tables(model)
    return next(
        (prefix + name for prefix, table in tables for name in table if table[name] is tensor), None
    )


def held_tensors(model: torch.nn.Module | None) -> list[torch.Tensor]:
    """Those in the model's attributes, and in their containers."""
    values = [
        value
        for _, table in _tables(model)
        for name, value in table.items()
        if name not in _NO_STATE
    ]
    seen: set[int] = set()
    containers = [container for value in values for container in _containers_in(value, seen)]
    items = [item for container in containers for item in _contents(container)]
    return [each for each in (*values, *items) if isinstance(each, torch.Tensor)]


def quoted(paths: Iterable[str]) -> str:
    names = [f"'{path}'" for path in dict.fromkeys(paths)]
    return ", ".join(names[:4]) + f" and {len(names) - 4} more" * (len(names) > 4)


@contextlib.contextmanager
def state_restored(model: torch.nn.Module | None) -> Iterator[Changes]:
    """On leaving, it fills in what had changed."""
    tables = [(prefix, table, dict(table)) for prefix, table in _tables(model)]
    seen = {id(table) for _, table, _ in tables}
    containers = [
        (prefix + name, container, _contents(container))
        for prefix, _, before in tables
        for name, value in before.items()
        if name not in _NO_STATE
        for container in _containers_in(value, seen)
    ]
    changes = Changes()
    try:
        yield changes
    finally:
        for prefix, table, before in tables:
            for name in [*before, *(name for name in table if name not in before)]:
                old, new = before.get(name), table.get(name)
                if isinstance(old, torch.Tensor) and new is not old:
                    changes.replaced.append((prefix + name, old, new))
                elif new is not old and name not in _DERIVED:
                    _note(changes, prefix + name, [old], [new])
                if name not in before:
                    del table[name]
            table.update(before)
        for path, container, contents in containers:
            now = _contents(container)
            is_same = operator.eq if isinstance(container, np.ndarray) else operator.is_
            if len(now) != len(contents) or not all(map(is_same, now, contents)):
                if not path.endswith(_DERIVED):
                    _note(changes, path, contents, now)
                _refill(container, contents)


@contextlib.contextmanager
def buffers_restored(model: torch.nn.Module | None) -> Iterator[None]:
    """Undoes writes to the elements of the model's tensors, other than its parameters."""
    saved = [
        (value, value.detach().clone())
        for _, table in _tables(model)
        for value in table.values()
        if isinstance(value, torch.Tensor) and not isinstance(value, torch.nn.Parameter)
        if value.layout == torch.strided and not value.is_meta and not value.is_nested
    ]
    try:
        yield
    finally:
        for tensor, before in saved:
            if not ((tensor == before) | ((tensor != tensor) & (before != before))).all():
                tensor.detach().copy_(before)


def _tables(model: torch.nn.Module | None) -> Iterator[tuple[str, dict[str, Any]]]:
    for path, module in () if model is None else model.named_modules():
        for table in (vars(module), module._buffers, module._parameters):
            if isinstance(table, dict):  # TorchScript keeps its tensors elsewhere.
                yield f"{path}." if path else "", table


def _containers_in(value: object, seen: set[int], in_object: bool = False) -> Iterator[Any]:
    """It enters an object of the user's, such as a cache, but not the objects that this holds."""
    is_record = not in_object and _is_record(value)
    if is_record:
        value = vars(value)
    if not isinstance(value, (*_CONTAINERS, tuple)) or id(value) in seen:
        return
    seen.add(id(value))
    if isinstance(value, np.ndarray):
        if value.nbytes <= _MOST_ARRAY_BYTES and not value.dtype.hasobject:
            yield value
        return
    yield value
    if len(value) <= _MOST_ITEMS:
        for item in list(value.values() if isinstance(value, dict) else value):
            yield from _containers_in(item, seen, in_object or is_record)


def _is_record(value: object) -> bool:
    if isinstance(value, (*_CONTAINERS, torch.Tensor, torch.nn.Module, type)):
        return False
    package = str(type(value).__module__).partition(".")[0]
    is_users = package not in sys.stdlib_module_names and package not in ("torch", "tensorkiln")
    return (is_users or type(value) is types.SimpleNamespace) and hasattr(value, "__dict__")


def _contents(container: Any) -> list[Any]:
    """For a mapping, its keys and then its values; for an array, its bytes."""
    if isinstance(container, np.ndarray):
        return [container.tobytes()]
    return [*container, *container.values()] if isinstance(container, dict) else list(container)


def _refill(container: Any, contents: list[Any]) -> None:
    if isinstance(container, np.ndarray):
        container[...] = np.frombuffer(contents[0], container.dtype).reshape(container.shape)
        return
    container.clear()
    if isinstance(container, dict):
        for key, value in zip(contents, contents[len(contents) // 2 :], strict=False):
            container[key] = value
    elif isinstance(container, set):
        container.update(contents)
    else:
        container.extend(contents)


def _note(changes: Changes, path: str, old: list[Any], new: list[Any]) -> None:
    def has_moved(a: Any, b: Any) -> bool:
        if isinstance(a, tuple | list) and isinstance(b, tuple | list):
            return len(a) != len(b)
        return isinstance(a, int | float) and isinstance(b, int | float) and a != b

    changes.others.append(path)
    if len(old) != len(new) or any(map(has_moved, old, new)):
        changes.counted.append(path)
