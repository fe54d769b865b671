"""Containers and variables, each as a list of values that can be read and put back."""

import collections
import dataclasses
import functools
import types
from collections.abc import Callable, Container
from typing import Any

import numpy as np

CONTAINERS = (dict, list, set, collections.deque, np.ndarray)


@dataclasses.dataclass(frozen=True)
class Holder:
    #: The name by which the user knows it.
    path: str
    read: Callable[[], list[Any]]
    write: Callable[[list[Any]], None]


def of_container(path: str, container: Any) -> Holder:
    return Holder(
        path, functools.partial(_contents, container), functools.partial(_refill, container)
    )


def of_variable(name: str, table: dict[str, Any]) -> Holder:
    return _single(
        name,
        lambda: table[name],
        functools.partial(table.__setitem__, name),
        lambda: table.pop(name),
    )


def of_cell(name: str, cell: types.CellType) -> Holder:
    return of_slot(name, cell, vars(types.CellType)["cell_contents"])


def of_slot(path: str, owner: object, slot: Any) -> Holder:
    calls = slot.__get__, slot.__set__, slot.__delete__
    return _single(path, *(functools.partial(call, owner) for call in calls))


def of_fields(path: str, owner: object, names: Container[str]) -> Holder:
    """Those of an object, a class or a Python module. An import is not to be undone."""

    def fields() -> dict[str, Any]:
        return {
            name: value
            for name, value in list(vars(owner).items())
            if name in names and not issubclass(type(value), types.ModuleType)
        }

    def write(contents: list[Any]) -> None:
        now, before = fields(), _as_dict(contents)
        for name in now.keys() - before.keys():
            type.__delattr__(owner, name) if isinstance(owner, type) else vars(owner).pop(name)
        for name, value in before.items():
            if not isinstance(owner, type):
                vars(owner)[name] = value
            elif name not in now or now[name] is not value:
                type.__setattr__(owner, name, value)

    return Holder(path, lambda: _contents(fields()), write)


def _single(
    path: str, get: Callable[[], Any], put: Callable[[Any], None], unset: Callable[[], None]
) -> Holder:
    """Its list is empty while it has no value."""

    def read() -> list[Any]:
        try:
            return [get()]
        except (KeyError, AttributeError, ValueError):
            return []

    return Holder(path, read, lambda contents: put(contents[0]) if contents else unset())


def _contents(container: Any) -> list[Any]:
    """For a mapping, its keys and then its values; for an array, its bytes."""
    if isinstance(container, np.ndarray):
        return [container.tobytes()]
    return [*container, *container.values()] if isinstance(container, dict) else list(container)


def _as_dict(contents: list[Any]) -> dict[Any, Any]:
    return dict(zip(contents, contents[len(contents) // 2 :], strict=False))


def _refill(container: Any, contents: list[Any]) -> None:
    if isinstance(container, np.ndarray):
        container[...] = np.frombuffer(contents[0], container.dtype).reshape(container.shape)
        return
    container.clear()
    if isinstance(container, dict):
        for key, value in _as_dict(contents).items():
            container[key] = value
    elif isinstance(container, set):
        container.update(contents)
    else:
        container.extend(contents)
