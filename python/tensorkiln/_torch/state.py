"""Undoes what running a model does to its attributes, and to all else that it can reach."""

import contextlib
import dataclasses
from collections.abc import Iterable, Iterator
from typing import Any

import torch

from tensorkiln._torch.reach import Reach

#: A tensor's path in the model, the tensor, and what took its place.
Replacement = tuple[str, torch.Tensor, object]

# A recurrent layer lists its weights anew whenever export swaps them.
_DERIVED = ("_flat_weights", "_flat_weight_refs")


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


def held_tensors(model: object) -> list[tuple[str, torch.Tensor]]:
    """All that it can reach, each with its path."""
    reach = Reach(model)
    held = [(start + name, table[name]) for start, table in reach.tables for name in table]
    held += [(holder.path, value) for holder in reach.holders for value in holder.read()]
    return [(path, value) for path, value in held if issubclass(type(value), torch.Tensor)]


def path_of(tensor: object, model: object) -> str | None:
    return next((path for path, each in held_tensors(model) if each is tensor), None)


def quoted(paths: Iterable[str]) -> str:
    names = [f"'{path}'" for path in dict.fromkeys(paths)]
    return ", ".join(names[:4]) + f" and {len(names) - 4} more" * (len(names) > 4)


@contextlib.contextmanager
def state_restored(model: object) -> Iterator[Changes]:
    """On leaving, it fills in what had changed."""
    reach = Reach(model)
    tables = [(prefix, table, dict(table)) for prefix, table in reach.tables]
    holders = [(holder, holder.read()) for holder in reach.holders]
    caches = [(cache, cache.cache_info().misses) for cache in reach.caches]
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
        for holder, contents in holders:
            now = holder.read()
            if len(now) != len(contents) or not all(map(_is_same, now, contents)):
                if not holder.path.endswith(_DERIVED):
                    _note(changes, holder.path, contents, now)
                holder.write(contents)
        for cache, misses in caches:
            # It may have kept one of export's fakes.
            if torch.compiler.is_exporting() and cache.cache_info().misses != misses:
                cache.cache_clear()


@contextlib.contextmanager
def buffers_restored(model: object) -> Iterator[None]:
    """Undoes writes to the elements of the model's tensors, other than its parameters."""
    saved = [
        (value, value.detach().clone())
        for _, table in Reach(model).tables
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


def _is_same(a: object, b: object) -> bool:
    return a is b or (type(a) is bytes and type(b) is bytes and a == b)


def _note(changes: Changes, path: str, old: list[Any], new: list[Any]) -> None:
    def has_moved(a: Any, b: Any) -> bool:
        if isinstance(a, tuple | list) and isinstance(b, tuple | list):
            return len(a) != len(b)
        return isinstance(a, int | float) and isinstance(b, int | float) and a != b

    changes.others.append(path)
    if len(old) != len(new) or any(map(has_moved, old, new)):
        changes.counted.append(path)
