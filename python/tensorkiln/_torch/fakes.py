"""Export runs a model on tensors without values, which the model may keep."""

import collections
import gc
import types
from collections.abc import Iterable

import torch
from torch._subclasses.fake_tensor import FakeTensor

from tensorkiln._errors import UnsupportedError

_FAKES = (FakeTensor, torch.SymInt, torch.SymFloat, torch.SymBool)
_DEAD_ENDS = (torch.Tensor, type, types.ModuleType, types.FunctionType, types.FrameType)
_MOST_OBJECTS = 100_000


def has_fakes(values: Iterable[object]) -> bool:
    """Among the values, or in what they hold."""
    pending, seen = collections.deque(values), set[int]()
    while pending and len(seen) < _MOST_OBJECTS:
        value = pending.popleft()
        if issubclass(type(value), _FAKES):
            return True
        if id(value) not in seen and not issubclass(type(value), _DEAD_ENDS):
            seen.add(id(value))
            pending.extend(filter(gc.is_tracked, gc.get_referents(value)))
    return False


def refuse_fakes(results: Iterable[torch.Tensor]) -> None:
    """For the results of an ordinary call."""
    if has_fakes(results):
        raise UnsupportedError(
            "the model keeps tensors between calls, in a place that could not be found, and which "
            "now holds export's tensors without values; make the model anew"
            "\n  If it is a cache, call the model once before compiling. If it is state, pass it "
            "as an argument, and return the new one."
        )
