"""A compiled model, as users call it."""

import dataclasses
import sys
import threading
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from tensorkiln import _native
from tensorkiln._contents import contents_of, load_contents
from tensorkiln._errors import InputError
from tensorkiln._options import FilePath, path_text
from tensorkiln._plan import Plan
from tensorkiln._refit import refitted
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

    It pickles as the bytes of its file, and is loaded, and so tuned, where it is unpickled.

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
        self._refitting = threading.Lock()
        # A caller's CUDA graph goes on reading the memory of the runner that it recorded.
        self._captured_runners: list[Runner] = []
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

    def refit(
        self,
        model: object = None,
        *,
        params: object = None,
        calibration: Iterable[Any] | None = None,
        keep_calibration: bool = False,
        ignore: str | Sequence[str] | None = None,
    ) -> None:
        """Takes the weights of a model of the same architecture, with no capture and no tuning.

        If it raises, the engine is as it was. A call on another thread uses the old weights or the
        new, and never some of each.

        Args:
            model: Of the kind that the engine was built from; or a `state_dict` for a PyTorch
                model, or the params of an MXNet model. It is left unchanged.
            params: MXNet's weights, as for `compile`.
            calibration: Samples for an engine that was calibrated for INT8, as for `compile`.
            keep_calibration: Instead, keep the scales that were found for the old weights.
            ignore: Paths of a PyTorch model's attributes that may differ, with `*` for any text.
        """
        with self._refitting:
            self.check_errors()  # They would go with the old runner.
            new = refitted(
                self._model, self._signature, model, params, calibration, keep_calibration, ignore
            )
            old, self._runner = self._runner, Runner(new, self._signature.dense)
            self._model = new
            if old.was_captured:
                self._captured_runners.append(old)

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

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle, (contents_of(self._model),)

    def __copy__(self) -> "Engine":
        """What is built never changes, so a copy shares it until either is refitted."""
        return type(self)(self._model, self._signature)

    def __deepcopy__(self, memo: object) -> "Engine":
        return self.__copy__()

    def __repr__(self) -> str:
        def text(ports: Sequence[TensorInfo]) -> str:
            return ", ".join(f"{port.name}: {port.dtype}{list(port.shape)}" for port in ports)

        return (
            f"<tensorkiln.Engine on {self.device} ({text(self.inputs)}) -> ({text(self.outputs)})>"
        )


def expect_engine(engine: object) -> None:
    if not isinstance(engine, Engine):
        raise InputError(f"engine must come from compile or load; got {type(engine).__name__}")


def _unpickle(contents: bytes) -> Engine:
    return Engine(load_contents(contents))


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
