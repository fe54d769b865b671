"""Containers and variables, each as a list of values that can be read and put back."""

import abc
import collections
import dataclasses
import types
from collections.abc import Set
from typing import Any

import numpy as np

CONTAINERS = (collections.OrderedDict, dict, list, set, collections.deque)
#: The slot of a closure's cell.
CELL = vars(types.CellType)["cell_contents"]


@dataclasses.dataclass(slots=True)
class Holder(abc.ABC):
    #: The name by which the user knows it.
    path: str
    owner: Any

    @abc.abstractmethod
    def read(self) -> list[Any]: ...

    @abc.abstractmethod
    def write(self, contents: list[Any]) -> None: ...


@dataclasses.dataclass(slots=True)
class Items(Holder):
    """It goes past the methods of a subclass, which may keep books or refuse a key."""

    def _base(self) -> Any:
        return next(each for each in type(self.owner).__mro__ if each in CONTAINERS)

    def read(self) -> list[Any]:
        base = self._base()
        items = list(base.__iter__(self.owner))
        return [*items, *base.values(self.owner)] if issubclass(base, dict) else items

    def write(self, contents: list[Any]) -> None:
        base = self._base()
        base.clear(self.owner)
        if issubclass(base, dict):
            for key, value in _as_dict(contents).items():
                base.__setitem__(self.owner, key, value)
        else:
            (base.update if base is set else base.extend)(self.owner, contents)


@dataclasses.dataclass(slots=True)
class Elements(Holder):
    """Those of a plain NumPy array."""

    def read(self) -> list[Any]:
        return [self.owner.tobytes()]

    def write(self, contents: list[Any]) -> None:
        self.owner[...] = np.frombuffer(contents[0], self.owner.dtype).reshape(self.owner.shape)


@dataclasses.dataclass(slots=True)
class Slot(Holder):
    """Its list is empty while it has no value."""

    descriptor: Any

    def read(self) -> list[Any]:
        try:
            return [self.descriptor.__get__(self.owner)]
        except (AttributeError, ValueError):
            return []

    def write(self, contents: list[Any]) -> None:
        if contents:
            self.descriptor.__set__(self.owner, contents[0])
        else:
            self.descriptor.__delete__(self.owner)


@dataclasses.dataclass(slots=True)
class Global(Holder):
    """The path is its key in the owner."""

    def read(self) -> list[Any]:
        return [self.owner[self.path]] if self.path in self.owner else []

    def write(self, contents: list[Any]) -> None:
        if contents:
            self.owner[self.path] = contents[0]
        else:
            del self.owner[self.path]


@dataclasses.dataclass(slots=True)
class Fields(Holder):
    """Some of an object, a class or a Python module. An import is not to be undone."""

    names: Set[str]

    def _fields(self) -> dict[str, Any]:
        return {
            name: value
            for name, value in list(vars(self.owner).items())
            if name in self.names and not issubclass(type(value), types.ModuleType)
        }

    def read(self) -> list[Any]:
        fields = self._fields()
        return [*fields, *fields.values()]

    def write(self, contents: list[Any]) -> None:
        owner, now, before = self.owner, self._fields(), _as_dict(contents)
        for name in now.keys() - before.keys():
            type.__delattr__(owner, name) if isinstance(owner, type) else vars(owner).pop(name)
        for name, value in before.items():
            if not isinstance(owner, type):
                vars(owner)[name] = value
            elif name not in now or now[name] is not value:
                type.__setattr__(owner, name, value)


def _as_dict(contents: list[Any]) -> dict[Any, Any]:
    """A mapping's list has its keys and then its values."""
    return dict(zip(contents, contents[len(contents) // 2 :], strict=False))
