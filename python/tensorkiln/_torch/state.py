"""Notices what running a model changes, and undoes it."""

import contextlib
import dataclasses
from collections.abc import Iterable, Iterator
from typing import Any

import torch

from tensorkiln._torch.fakes import has_fakes
from tensorkiln._torch.reach import Reach, Stores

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
    #: Whether export's tensors were left outside the model's attributes.
    has_leaked: bool = False

    def paths(self) -> list[str]:
        return [*self.others, *(path for path, _, _ in self.replaced)]


def held_tensors(model: object) -> list[tuple[str, torch.Tensor]]:
    """All that it can reach, each with its path."""
    held: list[tuple[str, Any]] = []
    for stores in _stores(model, outside_too=True):
        held += [(start + name, table[name]) for start, table in stores.tables for name in table]
        held += [(holder.path, value) for holder in stores.holders for value in holder.read()]
    return [(path, value) for path, value in held if issubclass(type(value), torch.Tensor)]


def path_of(tensor: object, model: object) -> str | None:
    return next((path for path, each in held_tensors(model) if each is tensor), None)


def quoted(paths: Iterable[str]) -> str:
    names = [f"'{path}'" for path in dict.fromkeys(paths)]
    return ", ".join(names[:4]) + f" and {len(names) - 4} more" * (len(names) > 4)


class _Snapshot:
    def __init__(self, stores: Stores) -> None:
        self._tables = [(prefix, table, dict(table)) for prefix, table in stores.tables]
        self._wiring = [(table, dict(table)) for table in stores.wiring]
        self._holders = [(holder, holder.read()) for holder in stores.holders]

    def note(self, changes: Changes) -> list[object]:
        """Gives the values that are new."""
        added: list[object] = []
        for prefix, table, before in self._tables:
            for name in {**before, **table}:
                old, new = before.get(name), table.get(name)
                if new is old or name in _DERIVED:
                    continue
                added.append(new)
                if isinstance(old, torch.Tensor):
                    changes.replaced.append((prefix + name, old, new))
                else:
                    _note(changes, prefix + name, [old], [new])
        for table, before in self._wiring:
            added += [table[key] for key in table.keys() - before.keys()]
        for holder, contents in self._holders:
            if not _is_same(now := holder.read(), contents) and not holder.path.endswith(_DERIVED):
                _note(changes, holder.path, contents, now)
                known = set(map(id, contents))
                added += [each for each in now if id(each) not in known]
        return added

    def restore(self) -> None:
        for _, table, before in self._tables:
            for name in table.keys() - before.keys():
                del table[name]
            table.update(before)
        # A flag that is put back may have said that hooks are in place.
        for table, before in self._wiring:
            if table != before:
                table.clear()
                table.update(before)
        for holder, contents in self._holders:
            if not _is_same(holder.read(), contents):
                holder.write(contents)


@contextlib.contextmanager
def state_restored(model: object, outside_too: bool = False) -> Iterator[Changes]:
    """On leaving, it fills in what had changed."""
    snapshots, changes = list(map(_Snapshot, _stores(model, outside_too))), Changes()
    try:
        yield changes
    finally:
        for snapshot in snapshots:
            snapshot.note(changes)
            snapshot.restore()


@contextlib.contextmanager
def export_undone(model: object) -> Iterator[Changes]:
    """As `state_restored`, but what is outside is put back only if fakes were left there.

    A flag may stand for work that cannot be done twice, and a list may be another thread's.
    """
    reach, changes = Reach(model), Changes()
    inside, outside = _Snapshot(reach.inside), _Snapshot(reach.outside)
    caches = [(cache, cache.cache_info().misses) for cache in reach.outside.caches]
    try:
        yield changes
    finally:
        inside.note(changes)
        inside.restore()
        changes.has_leaked = has_fakes(outside.note(changes))
        if changes.has_leaked:
            outside.restore()
        for cache, misses in caches:
            if cache.cache_info().misses != misses and has_fakes([cache]):
                cache.cache_clear()


@contextlib.contextmanager
def buffers_restored(model: object, outside_too: bool = False) -> Iterator[None]:
    """Undoes writes to the elements of the model's tensors, other than its parameters."""
    saved = [
        (value, value.detach().clone())
        for stores in _stores(model, outside_too)
        for _, table in stores.tables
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


def _stores(model: object, outside_too: bool) -> list[Stores]:
    reach = Reach(model)
    return [reach.inside, reach.outside] if outside_too else [reach.inside]


def _is_same(now: list[Any], before: list[Any]) -> bool:
    return len(now) == len(before) and all(
        a is b or (type(a) is type(b) is bytes and a == b) for a, b in zip(now, before, strict=True)
    )


def _note(changes: Changes, path: str, old: list[Any], new: list[Any]) -> None:
    def has_moved(a: Any, b: Any) -> bool:
        if isinstance(a, tuple | list) and isinstance(b, tuple | list):
            return len(a) != len(b)
        return isinstance(a, int | float) and isinstance(b, int | float) and a != b

    changes.others.append(path)
    if len(old) != len(new) or any(map(has_moved, old, new)):
        changes.counted.append(path)
