"""Watches the module run on real tensors, and knows which of them depend on its inputs."""

import contextlib
from collections.abc import Iterator
from typing import Any

import torch
from torch.multiprocessing.reductions import StorageWeakRef
from torch.overrides import TorchFunctionMode
from torch.utils import _pytree as pytree

from tensorkiln._errors import UnsupportedError
from tensorkiln.torch2trt.layers import ITensor
from tensorkiln.torch2trt.shape_wrapping import is_wrapping, wrapped_shape

_READS = frozenset(
    {"numpy", "__array__", "item", "tolist", "__bool__", "__float__", "__int__", "__index__"}
)
# These take only the type or the shape from their first argument.
_MAKERS = frozenset(
    name
    for kind in ("zeros", "ones", "full", "empty")
    for name in (f"{kind}_like", f"new_{kind}", "new_tensor")
)


def tensors_in(value: object) -> list[Any]:
    return [leaf for leaf in pytree.tree_leaves(value) if isinstance(leaf, torch.Tensor)]


def memory_of(tensor: torch.Tensor) -> StorageWeakRef:
    return StorageWeakRef(tensor.untyped_storage())  # type: ignore[no-untyped-call]


class ExampleRun(TorchFunctionMode):
    """Like the capture's recorder, it is the current mode except inside PyTorch's own functions."""

    def __init__(self, inputs: object) -> None:
        super().__init__()
        # By memory, so that a write through a view is seen.
        self._varying = set(map(memory_of, tensors_in(inputs)))
        # Once the model has read an input's values into Python, any new tensor may hold them.
        self._has_leaked = False
        self._in_converter = False

    def varies(self, value: object) -> bool:
        return any(memory_of(each) in self._varying for each in tensors_in(value))

    def mark(self, value: object) -> None:
        self._varying.update(map(memory_of, tensors_in(value)))

    @contextlib.contextmanager
    def opaque(self) -> Iterator[None]:
        """For a converted function's body, whose results the caller marks."""
        before = self._has_leaked
        yield
        self._has_leaked = before

    @contextlib.contextmanager
    def in_converter(self) -> Iterator[None]:
        """Inside, sizes carry a `_trt`, and what depends on the inputs cannot be read."""
        self._in_converter = True
        try:
            yield
        finally:
            self._in_converter = False

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = getattr(func, "__name__", "")
        if func is torch.Tensor.untyped_storage:
            return func(*args)
        sources = args[1:] if name in _MAKERS else args[:1] if name.endswith("_as") else args
        varies = self.varies((sources, kwargs))
        if varies and self._in_converter and name in (*_READS, "as_tensor"):
            raise UnsupportedError("it would freeze values that depend on the model's inputs")
        result = func(*args, **(kwargs or {}))
        if varies:
            self._has_leaked |= name in _READS
            self.mark(args[0] if name == "__setitem__" else result)
        elif self._has_leaked and not self._in_converter:
            old = set(map(memory_of, tensors_in((args, kwargs))))
            self.mark([each for each in tensors_in(result) if memory_of(each) not in old])
        return self._with_wrapped_sizes(func, args, kwargs, result)

    def _with_wrapped_sizes(self, func: Any, args: Any, kwargs: Any, result: Any) -> Any:
        value = getattr(args[0], "_trt", None) if self._in_converter and args else None
        if not isinstance(value, ITensor) or not torch.is_tensor(args[0]) or not is_wrapping():
            return result
        shape = wrapped_shape(value, args[0].shape)
        if isinstance(result, torch.Size):
            return shape
        if func is torch.Tensor.size:
            return shape[args[1] if len(args) > 1 else kwargs["dim"]]
        return shape.numel() if func in (torch.numel, torch.Tensor.numel) else result
