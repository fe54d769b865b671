"""A compiled model, as users call it."""

import dataclasses
import sys
from collections.abc import Mapping, Sequence
from typing import Any

from tensorkiln import _native
from tensorkiln._errors import InputError
from tensorkiln._options import FilePath, path_text
from tensorkiln._plan import Plan
from tensorkiln._runner import Runner
from tensorkiln._signature import Signature


@dataclasses.dataclass(frozen=True)
class TensorInfo:
    """One input or output of an engine."""

    name: str
    #: NumPy's name for the type, such as "float32".
    dtype: str
    #: For each axis, its size or its range `(min, max)`.
    shape: tuple[int | tuple[int, int], ...]


def _describe(
    ports: Sequence[tuple[str, str, list[tuple[int, int, int]]]],
) -> tuple[TensorInfo, ...]:
    return tuple(
        TensorInfo(
            name, dtype, tuple(low if low == high else (low, high) for low, high, _ in shape)
        )
        for name, dtype, shape in ports
    )


class Engine:
    """A compiled model, from `compile` or `load`. It has no state, and is safe from many threads.

    Attributes:
        inputs: The flat inputs. A nested value's name is its path, joined by dots.
        outputs: The flat outputs.
        device: "cpu", or a GPU such as "cuda:0".
        requires: What the engine needs beyond TensorKiln, by name.
    """

    def __init__(self, model: _native.Model, signature: Signature | None = None) -> None:
        self.inputs = _describe(model.inputs())
        self.outputs = _describe(model.outputs())
        self.device = model.device()
        self.requires = tuple(model.requirements())
        self._model = model
        self._signature = signature or Signature.from_json(
            model.call_structure(), [port.name for port in self.inputs], len(self.outputs)
        )
        self._runner = Runner(model, self._signature.dense)
        self._flat_count = self._signature.flat_count()
        self._gives_one_tensor = self._signature.result["kind"] == "tensor"

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """The model's own call. It gives torch tensors for torch tensors, and NumPy for NumPy.

        On CUDA, torch tensors are computed on the current stream, and the call does not wait.
        """
        is_flat = len(args) == self._flat_count and not kwargs
        results = self._runner.run(args if is_flat else self._signature.flatten(args, kwargs))
        return results[0] if self._gives_one_tensor else self._signature.nest(results)

    def run(
        self, inputs: Mapping[str, Any], out: Mapping[str, Any] | None = None, stream: Any = None
    ) -> dict[str, Any]:
        """The flat form of the call, with tensors by name.

        Args:
            inputs: A tensor for each of `self.inputs`.
            out: Tensors to write outputs into. The others are allocated.
            stream: A `torch.cuda.Stream` or a raw CUDA stream; by default the current one.
        """
        tensors = _in_order(inputs, self.inputs, "inputs", complete=True)
        buffers = None if out is None else _in_order(out, self.outputs, "out", complete=False)
        if stream is None:
            results = self._runner.run(tensors, buffers)
        else:
            results = self._run_on(stream, tensors, buffers)
        return {port.name: result for port, result in zip(self.outputs, results, strict=True)}

    def _run_on(self, stream: Any, tensors: list[Any], buffers: list[Any] | None) -> list[Any]:
        handle = getattr(stream, "cuda_stream", stream)
        if self.device == "cpu":
            raise InputError(f"stream must be None for an engine on the CPU; got {stream!r}")
        if not isinstance(handle, int) or handle < 0:
            raise InputError(f"stream must be a torch.cuda.Stream or its handle; got {stream!r}")
        torch = sys.modules.get("torch")
        if torch is None or not torch.cuda.is_initialized():
            return self._runner.run(tensors, buffers, handle)
        if isinstance(stream, int):
            default = torch.cuda.default_stream(self.device)
            stream = torch.cuda.ExternalStream(handle, self.device) if handle else default
        if str(stream.device) != self.device:
            raise InputError(f"stream must be on {self.device}; got one on {stream.device}")
        # PyTorch's allocator must know on which stream the results are written.
        with torch.cuda.stream(stream):
            return self._runner.run(tensors, buffers, handle)

    def check_errors(self) -> None:
        """Raises `InputError` if an earlier call of this thread met an index out of range.

        A call whose results stay on the GPU returns before its indices are read. This waits for
        such calls; without it, the thread's next call raises the error.
        """
        self._runner.check_errors()

    def save(self, path: FilePath) -> None:
        """Writes the engine file. If that fails, a file that was at `path` is left whole."""
        self._model.save(path_text("path", path))

    @property
    def metadata(self) -> dict[str, str]:
        """The strings that were given to `compile`."""
        return self._model.metadata()

    @property
    def plan(self) -> Plan:
        return Plan(self._model)

    def __repr__(self) -> str:
        def text(ports: Sequence[TensorInfo]) -> str:
            return ", ".join(f"{port.name}: {port.dtype}{list(port.shape)}" for port in ports)

        return (
            f"<tensorkiln.Engine on {self.device} ({text(self.inputs)}) -> ({text(self.outputs)})>"
        )


def _in_order(
    tensors: Mapping[str, Any], ports: Sequence[TensorInfo], what: str, *, complete: bool
) -> list[Any]:
    names = [port.name for port in ports]
    if not isinstance(tensors, Mapping):
        raise InputError(
            f"{what} must map the names {names} to tensors; got {type(tensors).__name__}"
        )
    if any(name not in names for name in tensors) or (complete and len(tensors) != len(names)):
        raise InputError(f"{what} must have the names {names}; got {list(tensors)}")
    return [tensors.get(name) for name in names]
