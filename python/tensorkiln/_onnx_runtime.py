"""ONNX Runtime as the other side of a comparison."""

import contextlib
import mmap
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from tensorkiln._engine import Engine
from tensorkiln._errors import UnsupportedError
from tensorkiln._host import to_host

NAME = "ONNX Runtime"
_INTEGER_PRODUCTS = (b"QLinearConv", b"QLinearMatMul", b"QGemm", b"MatMulInteger")


class CannotRunError(UnsupportedError):
    """ONNX Runtime is absent, or lacks something that the model needs."""


class OnnxRuntime:
    """Runs a model unoptimised on the CPU."""

    def __init__(self, model: bytes | str, wanted: Sequence[str] = ()) -> None:
        """`model` is its contents or its path. `wanted` are values to give beside its outputs."""
        self._session = _open(model, b"")
        self.outputs: list[str] = [each.name for each in self._session.get_outputs()]
        if further := [name for name in dict.fromkeys(wanted) if name not in self.outputs]:
            del self._session
            # Messages that follow each other are merged, so this adds to ModelProto.graph.output.
            declarations = b"".join(_field(12, _field(1, name.encode())) for name in further)
            self._session = _open(model, _field(7, declarations))

    def run(self, names: Sequence[str], inputs: Mapping[str, Any]) -> dict[str, Any]:
        distinct = list(dict.fromkeys(names))
        try:
            return dict(zip(distinct, self._session.run(distinct, dict(inputs)), strict=True))
        except Exception as error:  # Its errors share no other base.
            raise CannotRunError(str(error).partition("\n")[0]) from error


def as_function(
    model: bytes | str, engine: Engine, cut: Sequence[str]
) -> Callable[[list[Any]], list[object]]:
    """From the engine's flat inputs to its flat outputs."""
    runtime = OnnxRuntime(model, cut)
    names = list(cut) or runtime.outputs
    own = [port.name for port in engine.outputs]
    if not cut and own != names:
        with contextlib.suppress(CannotRunError):  # They were renamed, and not cut.
            runtime, names = OnnxRuntime(model, own), own

    def run(inputs: list[Any]) -> list[object]:
        feeds = {port.name: array for port, array in zip(engine.inputs, inputs, strict=True)}
        values = runtime.run(names, feeds)
        return [to_host(values[name]) for name in names]

    return run


def _open(model: bytes | str, suffix: bytes) -> Any:
    if _multiplies_integers(model):
        # This fails for signed activations, which do not need it.
        with contextlib.suppress(CannotRunError):
            return _make_session(model, suffix, exact_integers=True)
    return _make_session(model, suffix, exact_integers=False)


def _make_session(model: bytes | str, suffix: bytes, exact_integers: bool) -> Any:
    try:
        import onnxruntime
    except ImportError as error:
        raise CannotRunError("the package onnxruntime is not installed") from error
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    if exact_integers:
        # Without VNNI, sums of uint8 times int8 saturate. The remedy is one of its optimisations.
        options.add_session_config_entry("session.x64quantprecision", "1")
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.log_severity_level = 4
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    if isinstance(model, str) and suffix:
        folder = os.path.dirname(os.path.abspath(model))
        options.add_session_config_entry(
            "session.model_external_initializers_file_folder_path", folder
        )
        with open(model, "rb") as file:
            model = file.read()
    try:
        return onnxruntime.InferenceSession(
            model + suffix if isinstance(model, bytes) else model,
            options,
            ["CPUExecutionProvider"],
            enable_fallback=0,
        )
    except Exception as error:
        raise CannotRunError(str(error).partition("\n")[0]) from error


def _multiplies_integers(model: bytes | str) -> bool:
    types = [_field(4, name) for name in _INTEGER_PRODUCTS]  # NodeProto.op_type
    if isinstance(model, bytes):
        return any(each in model for each in types)
    with open(model, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        return any(data.find(each) >= 0 for each in types)


def _field(number: int, payload: bytes) -> bytes:
    """A Protocol Buffers field of bytes. Writing it here spares users the `onnx` package."""
    size, length = len(payload), bytearray()
    while size >= 0x80:
        length.append(size & 0x7F | 0x80)
        size >>= 7
    return bytes([number << 3 | 2, *length, size]) + payload
