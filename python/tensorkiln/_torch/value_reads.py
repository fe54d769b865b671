"""Finds the tensors whose values a model turns into Python's numbers while it is exported.

Export fakes parameters and buffers, so nothing can be read from those. Any other tensor is real,
and what is read from it, or from what was computed from it alone, is frozen in the graph.
"""

from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch._subclasses.fake_tensor import FakeTensor

_TELL_OF_TYPE = {"__get__", "__len__", "dim", "is_floating_point", "numel", "size", "stride"}


class ValueReads:
    def __init__(self) -> None:
        #: The identities of the tensors that may have been read.
        self.read: set[int] = set()
        # By identity: a derived tensor, which is kept so that its identity stays its own, and the
        # identities of those that it came from.
        self._derived: dict[int, tuple[torch.Tensor, set[int]]] = {}

    def note(self, function: Callable[..., Any], arguments: object, result: object) -> None:
        operands = list(_tensors_in(arguments))
        known = [(each, roots) for each in operands if (roots := self._roots(each))]
        if not known:
            return
        results = list(_tensors_in(result))
        if not results and getattr(function, "__name__", "") in _TELL_OF_TYPE:
            return
        for operand, roots in known:
            # PyTorch takes such a tensor wherever it wants a number or sizes, and tells nobody.
            may_be_number = operand.numel() == 1 or not (
                operand.is_floating_point() or operand.is_complex()
            )
            if may_be_number or not results:
                self.read |= roots
        if len(known) == len(operands):
            joined = set().union(*(roots for _, roots in known))
            self._derived |= {id(each): (each, joined | self._roots(each)) for each in results}

    def _roots(self, tensor: torch.Tensor) -> set[int]:
        if id(tensor) in self._derived:
            return self._derived[id(tensor)][1]
        return set() if isinstance(tensor, FakeTensor) else {id(tensor)}


def _tensors_in(value: object) -> Iterator[torch.Tensor]:
    if isinstance(value, torch.Tensor):
        yield value
    elif isinstance(value, tuple | list | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _tensors_in(item)
    elif isinstance(value, slice):
        yield from _tensors_in((value.start, value.stop, value.step))
