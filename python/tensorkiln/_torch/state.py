"""Undoes what running a model assigns to its own attributes."""

import contextlib
from collections.abc import Iterator
from typing import Any

import torch

#: A tensor's path in the model, the tensor, and what took its place.
Replacement = tuple[str, torch.Tensor, object]


def path_of(tensor: torch.Tensor, model: torch.nn.Module | None) -> str | None:
    """The tensor's path, if it is one of the model's own."""
    tables = _tables(model)
    return next(
        (prefix + name for prefix, table in tables for name in table if table[name] is tensor), None
    )


def _tables(model: torch.nn.Module | None) -> Iterator[tuple[str, dict[str, Any]]]:
    for path, module in () if model is None else model.named_modules():
        for table in (vars(module), module._buffers, module._parameters):
            yield f"{path}." if path else "", table


@contextlib.contextmanager
def state_restored(model: torch.nn.Module | None) -> Iterator[list[Replacement]]:
    """On leaving, it fills the list with the tensors that had been replaced."""
    tables = [(prefix, table, dict(table)) for prefix, table in _tables(model)]
    replaced: list[Replacement] = []
    try:
        yield replaced
    finally:
        for prefix, table, before in tables:
            for name in table.keys() - before.keys():
                del table[name]
            for name, old in before.items():
                if isinstance(old, torch.Tensor) and table.get(name) is not old:
                    replaced.append((prefix + name, old, table.get(name)))
            table.update(before)
