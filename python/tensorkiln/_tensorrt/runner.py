"""Runs one of TensorRT's engines."""

import threading
from collections.abc import Sequence
from typing import Any

from tensorkiln._errors import DeviceError
from tensorkiln._tensorrt.job import Job, Shape

_STREAM_PER_THREAD = 2
# TensorRT wants an address even for a tensor with no elements.
_NOWHERE = 256


class Runner:
    """Queues the engine on the caller's stream. Safe from many threads.

    A context's scratch memory is in use until its work is done, so each stream has its own.
    """

    def __init__(self, runtime: Any, engine: Any, job: Job) -> None:
        self._runtime = runtime  # It must outlive the engine.
        self.engine = engine
        self._inputs = [name for name, _ in job.inputs]
        self._outputs = [name for name, _ in job.outputs]
        self._varies = [least != greatest for least, _, greatest in job.profiles]
        self._contexts: dict[tuple[int, int], Any] = {}
        self._lock = threading.Lock()

    def __call__(
        self, inputs: Sequence[tuple[int, Shape]], outputs: Sequence[tuple[int, Shape]], stream: int
    ) -> None:
        """Takes each tensor's address and shape."""
        with self._lock:
            context = self._context_for(stream)
            for name, (_, shape), varies in zip(self._inputs, inputs, self._varies, strict=True):
                if varies and not context.set_input_shape(name, shape):
                    raise DeviceError(f"TensorRT refuses the shape {shape} for '{name}'")
            names, tensors = (*self._inputs, *self._outputs), (*inputs, *outputs)
            for name, (address, _) in zip(names, tensors, strict=True):
                if not context.set_tensor_address(name, address or _NOWHERE):
                    raise DeviceError(f"TensorRT refuses the memory of '{name}'")
            if not context.execute_async_v3(stream):
                raise DeviceError("TensorRT could not run its partition; its log says why")

    def _context_for(self, stream: int) -> Any:
        key = stream, threading.get_ident() if stream == _STREAM_PER_THREAD else 0
        if key not in self._contexts:
            context = self.engine.create_execution_context()
            if context is None:
                raise DeviceError("TensorRT could not make an execution context; its log says why")
            self._contexts[key] = context
        return self._contexts[key]

    def __del__(self) -> None:
        self._contexts.clear()
        self.engine = None
