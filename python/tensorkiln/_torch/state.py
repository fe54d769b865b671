"""Undoes what running a model assigns to its own attributes."""

import contextlib
from collections.abc import Iterator

import torch

#: A tensor's path in the model, the tensor, and what took its place.
Replacement = tuple[str, torch.Tensor, object]


@contextlib.contextmanager
def state_restored(model: torch.nn.Module | None) -> Iterator[list[Replacement]]:
    """On leaving, it fills the list with the tensors that had been replaced."""
    tables = [
        (f"{path}." if path else "", table, dict(table))
        for path, module in (() if model is None else model.named_modules())
        for table in (vars(module), module._buffers, module._parameters)
    ]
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
