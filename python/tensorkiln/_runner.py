"""Runs a compiled model on flat lists of tensors. This is the hot path of every call."""

import math
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from tensorkiln import _native
from tensorkiln._errors import DeviceError, InputError

_PLAIN_DTYPES = frozenset(map(np.dtype, "?bBhilefd"))


class Runner:
    """Safe from many threads: each call in flight has an execution of its own."""

    def __init__(
        self,
        model: _native.Model,
        dense: Sequence[int] = (),
        execution: _native.Execution | None = None,
    ) -> None:
        self._model = model
        self._dense = dense
        inputs, outputs = model.inputs(), model.outputs()
        self._input_labels = [f"input '{name}'" for name, _, _ in inputs]
        self._output_labels = [f"output '{name}'" for name, _, _ in outputs]
        self._dtypes = [dtype for _, dtype, _ in outputs]
        self._array_dtypes = None if "bfloat16" in self._dtypes else [*map(np.dtype, self._dtypes)]
        self._has_open_outputs = model.has_open_outputs()
        self._written = model.written_inputs()
        fixed = all(low == high for _, _, shape in outputs for low, high, _ in shape)
        self._shapes = [[axis[0] for axis in shape] for _, _, shape in outputs] if fixed else None
        self._pool = _native.ExecutionPool()
        if execution:
            self._pool.give_back(execution, False)
        self._torch: _Torch | None = None
        #: Whether a call has been recorded in a caller's CUDA graph.
        self.was_captured = False

    def run(
        self, tensors: Sequence[Any], out: Sequence[Any] | None = None, stream: int = 0
    ) -> list[Any]:
        """`out` has a tensor or None for each output. Torch tensors bring their own stream."""
        torch = self._torch
        inputs = None
        if out is None and not self._written:
            if torch is not None:
                inputs = torch.plain_capsules(tensors)
            if inputs is None and all(map(_is_plain_array, tensors)):
                torch, inputs = None, list(tensors)
        if inputs is None:
            torch = self._torch_for([*tensors, *(out or ())])
            inputs = [
                self._expose(tensor, self._input_labels[index], written=index in self._written)
                for index, tensor in enumerate(tensors)
            ]
            self._refuse_shared_writes(tensors)
        for index in self._dense:
            if not _is_row_major(tensors[index]):
                raise InputError(
                    f"{self._input_labels[index]} must be contiguous, since what the model does "
                    "depends on the strides: it calls as_strided(), or writes through "
                    "contiguous(), reshape() or flatten()"
                )

        execution = self._pool.take() or _native.Execution(self._model)
        is_captured = False
        try:
            execution.bind_inputs(inputs)
            shapes = self._shapes or execution.output_shapes()
            if torch is not None and torch.gpu is not None:
                stream = torch.current_stream(torch.gpu)
                if torch.is_capturing():
                    is_captured = self.was_captured = True
            if self._has_open_outputs:
                return self._run_open(execution, out or [None] * len(shapes), torch, stream)
            if torch is not None and out is None:
                results = torch.allocate(shapes)
                outputs = list(map(torch.to_capsule, results))
            elif out is None and self._array_dtypes is not None:
                results = outputs = list(map(np.empty, shapes, self._array_dtypes))
            else:
                results = [
                    self._allocate(index, shapes[index], torch) if given is None else given
                    for index, given in enumerate(out or [None] * len(shapes))
                ]
                outputs = [
                    self._expose(result, label, written=True)
                    for result, label in zip(results, self._output_labels, strict=True)
                ]
            execution.run(outputs, stream)
        except (MemoryError, RuntimeError) as error:
            if _is_out_of_memory(error):
                raise DeviceError(f"out of memory for the results: {error}") from error
            raise
        finally:
            self._pool.give_back(execution, is_captured)
        return results

    def check_errors(self) -> None:
        self._pool.check_errors()

    def _run_open(
        self, execution: _native.Execution, out: Sequence[Any], torch: "_Torch | None", stream: int
    ) -> list[Any]:
        """Where sizes depend on data, each output is made once its shape is known."""
        results = list(out)

        def output(index: int, shape: list[int]) -> object:
            label, given = self._output_labels[index], out[index]
            if given is None:
                results[index] = self._allocate(index, shape, torch)
            elif list(given.shape) != shape:
                count = math.prod(shape)
                if not _is_row_major(given) or math.prod(given.shape) < count:
                    raise InputError(
                        f"{label} must be contiguous, with room for the result's shape {shape}; "
                        f"got shape {list(given.shape)}"
                    )
                results[index] = given.reshape(-1)[:count].reshape(shape)
            return self._expose(results[index], label, written=True)

        execution.run_open(stream, output)
        return results

    def _refuse_shared_writes(self, tensors: Sequence[Any]) -> None:
        """The model would see its write through the other input; the engine would not."""
        for written in self._written:
            begin, end = _addresses(tensors[written])
            for index, (low, high) in enumerate(map(_addresses, tensors)):
                if index != written and max(begin, low) < min(end, high):
                    labels = self._input_labels
                    raise InputError(
                        f"{labels[written]} is written, so it must not share memory with "
                        f"{labels[index]}"
                    )

    def _torch_for(self, tensors: Sequence[Any]) -> "_Torch | None":
        # If the program has not imported PyTorch, none of these is its tensor.
        module = sys.modules.get("torch")
        if module is None or not any(isinstance(tensor, module.Tensor) for tensor in tensors):
            return None
        if self._torch is None:
            self._torch = _Torch(module, self._model.device(), self._dtypes)
        return self._torch

    def _expose(self, tensor: object, label: str, *, written: bool) -> object:
        """The tensor in a form that the binding takes."""
        if isinstance(tensor, np.ndarray | np.generic):
            return _expose_array(np.asarray(tensor), label, written)
        if self._torch is not None and isinstance(tensor, self._torch.tensor_type):
            return self._torch.expose(tensor, label, written)
        raise InputError(
            f"{label} must be a torch tensor or a NumPy array; got {type(tensor).__name__}"
        )

    def _allocate(self, index: int, shape: list[int], torch: "_Torch | None") -> Any:
        if torch is not None:
            return torch.allocate_one(index, shape)
        if self._dtypes[index] == "bfloat16":
            raise InputError(f"{self._output_labels[index]} is bfloat16, which needs torch tensors")
        return np.empty(shape, self._dtypes[index])


def _is_out_of_memory(error: Exception) -> bool:
    """As NumPy, and PyTorch's allocators for the GPU and the host, each say it."""
    return (
        isinstance(error, MemoryError)
        or type(error).__name__ == "OutOfMemoryError"
        or "DefaultCPUAllocator" in str(error)
    )


def _is_row_major(tensor: Any) -> bool:
    is_array = isinstance(tensor, np.ndarray | np.generic)
    return bool(tensor.flags.c_contiguous if is_array else tensor.is_contiguous())


def _addresses(tensor: Any) -> tuple[int, int]:
    """From the lowest byte of an array or a torch tensor to just past its highest."""
    if isinstance(tensor, np.ndarray | np.generic):
        start, strides = tensor.__array_interface__["data"][0], tensor.strides
    else:
        start, strides = (
            tensor.data_ptr(),
            tuple(step * tensor.itemsize for step in tensor.stride()),
        )
    if 0 in tensor.shape:
        return start, start
    reaches = [(size - 1) * stride for size, stride in zip(tensor.shape, strides, strict=True)]
    return (
        start + sum(min(reach, 0) for reach in reaches),
        start + sum(max(reach, 0) for reach in reaches) + tensor.itemsize,
    )


def _is_plain_array(tensor: Any) -> bool:
    """A quick test for the usual array, which `_expose_array` would leave as it is."""
    return (
        type(tensor) is np.ndarray
        and tensor.dtype in _PLAIN_DTYPES
        and tensor.flags.carray
        and (tensor.ndim == 0 or min(tensor.strides) > 0)
    )


def _expose_array(array: np.ndarray[Any, Any], label: str, written: bool) -> object:
    readable = (
        array.dtype.isnative
        and array.flags.aligned
        and all(stride >= 0 and stride % (array.itemsize or 1) == 0 for stride in array.strides)
    )
    if array.dtype.kind not in "biuf":
        raise InputError(f"{label} must hold booleans or real numbers; got {array.dtype}")
    if written and not (readable and array.flags.writeable):
        raise InputError(
            f"{label} is written, so it must be writable, aligned, in native byte order and "
            "without negative strides"
        )
    return array if readable else np.array(array, array.dtype.newbyteorder("="), order="C")


class _Torch:
    """PyTorch's tensors, allocator and streams, with every look-up done ahead of the calls."""

    def __init__(self, torch: Any, device: str, dtypes: Sequence[str]) -> None:
        self._device = torch.device(device)
        self._dtypes = [getattr(torch, dtype) for dtype in dtypes]
        self._empty = torch.empty
        self.tensor_type: type[Any] = torch.Tensor
        self.to_capsule = torch.utils.dlpack.to_dlpack
        self.gpu: int | None = self._device.index if self._device.type == "cuda" else None
        if self.gpu is not None:
            if not torch.backends.cuda.is_built():
                raise InputError(
                    f"the engine is on {device}, which this PyTorch cannot use; pass NumPy arrays"
                )
            self.current_stream = torch._C._cuda_getCurrentRawStream
            self.is_capturing = torch._C._cuda_isCurrentStreamCapturing

    def plain_capsules(self, tensors: Sequence[Any]) -> list[object] | None:
        """None unless all are ordinary torch tensors."""
        capsules = []
        for tensor in tensors:
            if type(tensor) is not self.tensor_type or tensor.is_neg():
                return None
            try:
                capsules.append(self.to_capsule(tensor))
            except (RuntimeError, BufferError):
                return None
        return capsules or None

    def expose(self, tensor: Any, label: str, written: bool) -> object:
        if written and tensor.is_neg():
            raise InputError(f"{label} is written, so it must not be a negated view")
        if tensor.device != self._device:
            raise InputError(f"{label} must be on {self._device}; got a tensor on {tensor.device}")
        try:
            return self.to_capsule(tensor.detach().resolve_neg())
        except (RuntimeError, BufferError) as error:
            raise InputError(
                f"{label} must be a dense tensor; got {tensor.layout}: {error}"
            ) from error

    def allocate(self, shapes: list[list[int]]) -> list[Any]:
        # By keyword, the size is parsed in half the time.
        if len(shapes) == 1:
            return [self._empty(size=shapes[0], dtype=self._dtypes[0], device=self._device)]
        return [self.allocate_one(index, shape) for index, shape in enumerate(shapes)]

    def allocate_one(self, index: int, shape: list[int]) -> Any:
        return self._empty(size=shape, dtype=self._dtypes[index], device=self._device)
