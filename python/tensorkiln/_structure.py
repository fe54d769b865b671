"""How Python objects nest around tensors.

A tree is JSON, so that it can be stored in an engine file. Each node is a dict with a "kind":

    tensor                   one of the flat tensors, in order
    constant  value          None, a bool, a number or a string
    symbol    text           an enumerator, a dtype or a device
    tuple     items          also "list"
    dict      keys, items
    record    keys, items, type: a named tuple, a dataclass or another mapping
"""

import dataclasses
import enum
import functools
import inspect
import sys
from collections import ChainMap, Counter, OrderedDict, UserDict
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from tensorkiln._errors import InputError, UnsupportedError
from tensorkiln._output import Output

Tree = dict[str, Any]
Classes = dict[str, type]


def children(value: Any) -> dict[Any, Any] | None:
    """The parts of a container by key, or None for anything else."""
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, Output):
        return dict(vars(value))
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, tuple | list):
        return dict(zip(_field_names(type(value)) or range(len(value)), value, strict=True))
    return None


def _field_names(kind: type) -> tuple[str, ...]:
    return getattr(kind, "_fields", None) or getattr(kind, "__match_args__", ())


def leaf_tree(value: object) -> Tree | None:
    """The tree of a plain value, or None if it is not one."""
    if isinstance(value, enum.Enum) or type(value).__name__ in ("dtype", "device"):
        return {"kind": "symbol", "text": str(value)}
    if value is None or isinstance(value, bool | int | float | str):
        return {"kind": "constant", "value": value}
    return None


def is_same_leaf(tree: Tree | None, value: object) -> bool:
    # By text, which tells 1 from 1.0 and True, and finds NaN equal to itself.
    other = leaf_tree(value)
    return tree is not None and other is not None and _leaf_text(tree) == _leaf_text(other)


def _leaf_text(tree: Tree) -> str:
    return str(tree["text"]) if tree["kind"] == "symbol" else repr(tree["value"])


class Flattener:
    """Describes objects, and collects their tensors by path and the classes of their records."""

    def __init__(self, is_tensor: Callable[[object], bool]) -> None:
        self._is_tensor = is_tensor
        self.names: list[str] = []
        self.tensors: list[Any] = []
        self.classes: Classes = {}

    def describe(self, value: object, path: str) -> Tree:
        if self._is_tensor(value):
            self.names.append(path)
            self.tensors.append(value)
            return {"kind": "tensor"}
        parts = children(value)
        if parts is None:
            leaf = leaf_tree(value)
            if leaf is None:
                raise UnsupportedError(
                    f"'{path}' has the type {type(value).__name__}; an engine takes and gives "
                    "tensors, plain values, and tuples, lists, mappings and dataclasses of them"
                )
            return leaf
        if not all(isinstance(key, str | int) for key in parts):
            raise UnsupportedError(f"the keys of '{path}' must be strings or integers")
        items = [self.describe(part, f"{path}.{key}") for key, part in parts.items()]
        kind = type(value)
        if isinstance(value, tuple | list) and not _field_names(kind):
            return {"kind": "list" if isinstance(value, list) else "tuple", "items": items}
        if kind is dict:
            return {"kind": "dict", "keys": list(parts), "items": items}
        name = f"{kind.__module__}:{kind.__qualname__}"
        self.classes[name] = kind
        return {"kind": "record", "keys": list(parts), "items": items, "type": name}


def collect(tree: Tree, value: object, path: str, tensors: list[Any]) -> None:
    """Appends the tensors of a value, which must have the tree's structure."""
    if tree["kind"] == "tensor":
        tensors.append(value)
    elif "items" not in tree:
        if not is_same_leaf(tree, value):
            got = repr(value) if leaf_tree(value) else type(value).__name__
            raise InputError(
                f"'{path}' must be {_leaf_text(tree)}, as when the engine was built; got {got}"
            )
    else:
        keys = tree.get("keys", range(len(tree["items"])))
        parts = children(value)
        if isinstance(value, tuple | list) and tree["kind"] != "dict" and len(value) == len(keys):
            parts = dict(zip(keys, value, strict=True))
        if parts is None or parts.keys() != set(keys):
            wanted = f"the keys {keys}" if "keys" in tree else f"{len(keys)} items"
            got = type(value).__name__
            if parts is not None:
                got += f" with {list(parts)}" if "keys" in tree else f" of {len(parts)}"
            raise InputError(f"'{path}' must have {wanted}; got {got}")
        for key, item in zip(keys, tree["items"], strict=True):
            collect(item, parts[key], f"{path}.{key}", tensors)


def map_tensors(
    value: Any, is_tensor: Callable[[object], bool], change: Callable[[Any], Any]
) -> Any:
    """The same structure around other tensors."""
    if is_tensor(value):
        return change(value)
    parts = children(value)
    if parts is None:
        return value
    parts = {key: map_tensors(part, is_tensor, change) for key, part in parts.items()}
    if isinstance(value, tuple | list) and not any(isinstance(key, str) for key in parts):
        return type(value)(parts.values())
    record = make_record(type(value), parts)
    return record if isinstance(record, type(value)) else parts


def count_tensors(tree: Tree) -> int:
    """Also checks a tree from a file, raising KeyError, TypeError or ValueError for a bad one."""
    kind = tree["kind"]
    if kind == "tensor":
        return 1
    if kind in ("constant", "symbol"):
        _leaf_text(tree)
        return 0
    if kind not in ("tuple", "list", "dict", "record"):
        raise ValueError(f"unknown kind {kind!r}")
    if kind in ("dict", "record") and len(set(tree["keys"])) != len(tree["items"]):
        raise ValueError("keys and items differ in number")
    if kind == "record" and not isinstance(tree["type"], str):
        raise TypeError("a record's type must be a name")
    return sum(map(count_tensors, tree["items"]))


def rebuild(tree: Tree, tensors: Iterator[Any], classes: Classes) -> Any:
    kind = tree["kind"]
    if kind == "tensor":
        return next(tensors)
    if "items" not in tree:
        return tree["value"] if kind == "constant" else tree["text"]
    items = [rebuild(item, tensors, classes) for item in tree["items"]]
    if kind in ("tuple", "list"):
        return tuple(items) if kind == "tuple" else items
    fields = dict(zip(tree["keys"], items, strict=True))
    if kind == "dict":
        return fields
    if tree["type"] in classes:
        return make_record(classes[tree["type"]], fields)
    named = _imported_class(tree["type"])  # The name may come from a stranger's file.
    if named is None or not _only_holds(named, tuple(fields)):
        return Output(fields)
    return make_record(named, fields)


def _imported_class(name: str) -> type | None:
    module, _, path = name.partition(":")
    found: object = sys.modules.get(module)
    for part in path.split("."):
        found = getattr(found, "__dict__", {}).get(part)
    return found if isinstance(found, type) else None


@functools.lru_cache  # Each call of a loaded engine asks.
def _only_holds(kind: type, keys: tuple[Any, ...]) -> bool:
    """Whether `make_record` fills it, and Python drops it, without running code of the class's."""
    if kind in (OrderedDict, UserDict, ChainMap, Counter):
        return True
    if hasattr(kind, "__del__"):
        return False
    if issubclass(kind, tuple):
        is_native = not any(inspect.isfunction(getattr(kind, f)) for f in ("__new__", "__init__"))
        return bool(_field_names(kind)) and (hasattr(kind, "_fields") or is_native)
    if not dataclasses.is_dataclass(kind) or inspect.isfunction(kind.__new__):
        return False
    members = (inspect.getattr_static(kind, key, None) for key in keys)
    return {*keys} <= {field.name for field in dataclasses.fields(kind)} and all(
        inspect.ismemberdescriptor(each) or not inspect.isdatadescriptor(each) for each in members
    )


def make_record(kind: Any, fields: dict[Any, Any]) -> Any:
    if issubclass(kind, tuple):
        if _field_names(kind) != tuple(fields):
            return Output(fields)
        return (
            tuple.__new__(kind, fields.values())
            if hasattr(kind, "_fields")
            else kind(fields.values())
        )
    if hasattr(kind, "__dataclass_fields__"):
        # Its constructor has already had its effect on the values, and must not run again.
        record: Any = kind.__new__(kind)
        for name, value in fields.items():
            object.__setattr__(record, name, value)
            if isinstance(record, dict):
                base: Any = OrderedDict if isinstance(record, OrderedDict) else dict
                base.__setitem__(record, name, value)
        return record
    try:
        return kind(fields)
    except TypeError:
        return Output(fields)
