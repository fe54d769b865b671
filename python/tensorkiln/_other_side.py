"""What an engine is compared with over a data set."""

import dataclasses
import os
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from tensorkiln import _native, _onnx_runtime
from tensorkiln._engine import Engine
from tensorkiln._errors import InputError
from tensorkiln._files import is_file_model, open_file_model, pytorch_output_names
from tensorkiln._host import arrays_in, is_torchs, to_host
from tensorkiln._log import Log
from tensorkiln._samples import Batch


@dataclasses.dataclass(frozen=True)
class OtherSide:
    name: str
    run: Callable[[Batch], list[Any]]
    expect_end: Callable[[], None] = lambda: None
    is_self_check: bool = False


def is_self_check(reference: object) -> bool:
    """Whether it asks for a comparison with TensorKiln's own reference."""
    return isinstance(reference, str) and reference == "self"


def is_recording(reference: object) -> bool:
    return not (reference is None or callable(reference) or is_self_check(reference))


def other_side(
    engine: Engine, model: Any, reference: Any, params: object, outputs: Sequence[str] | None
) -> OtherSide:
    if callable(reference):
        return OtherSide("the given reference", _calling(engine, reference))
    if is_recording(reference):
        return _recorded(engine, reference)
    if model is None or (not is_file_model(model) and reference is not None):
        if model is not None:
            Log(None)(
                "warning",
                "This self-check leaves the PyTorch model out, and uses the engine's own graph.",
            )
        return _self_check(engine, b"", _native.ImportOptions())
    if not is_file_model(model):
        pytorch_output_names(params, outputs, None)
        from tensorkiln._torch.reference import as_function

        return OtherSide("PyTorch", _calling(engine, as_function(model)))

    file = open_file_model(model, None, None, None, params, outputs, None, len(engine.inputs))
    if reference is None and file.onnx is not None:
        try:
            run = _onnx_runtime.as_function(file.onnx, engine, file.how.outputs)
            return OtherSide(_onnx_runtime.NAME, _in_batches(engine, lambda _, arrays: run(arrays)))
        except _onnx_runtime.CannotRunError as error:
            Log(None)("warning", f"This is a self-check, as ONNX Runtime cannot be used: {error}")
    return _self_check(engine, file.path, file.how)


def _self_check(engine: Engine, path: bytes, how: _native.ImportOptions) -> OtherSide:
    model = _native.UnoptimisedModel(engine._model, path, how)
    return OtherSide(
        model.name, lambda batch: model.run(list(map(to_host, batch.tensors))), is_self_check=True
    )


def _in_batches(
    engine: Engine, run: Callable[[Batch, list[Any]], list[object]]
) -> Callable[[Batch], list[Any]]:
    """A model may take no other batches than its engine does."""
    return lambda batch: _native.run_in_batches(
        engine._model, list(map(to_host, batch.tensors)), lambda arrays: run(batch, arrays)
    )


def _calling(engine: Engine, function: Callable[..., Any]) -> Callable[[Batch], list[Any]]:
    def run(batch: Batch, arrays: list[Any]) -> list[object]:
        tensors = [
            sys.modules["torch"].from_numpy(array).to(own) if is_torchs(own) else array
            for array, own in zip(arrays, batch.tensors, strict=True)
        ]
        return list(map(to_host, arrays_in(batch.call(function, tensors))))

    return _in_batches(engine, run)


def _recorded(engine: Engine, reference: Any) -> OtherSide:
    if isinstance(reference, str | os.PathLike):
        file = _native.RecordedOutputs(os.fsencode(reference), engine._model)
        name = f"the recording {os.fsdecode(reference)}"
        return OtherSide(name, lambda batch: file.take(batch.count), file.expect_end)
    names = [port.name for port in engine.outputs]
    if isinstance(reference, Mapping) and all(name in reference for name in names):
        reference = [reference[name] for name in names]
    arrays = arrays_in(reference)
    if len(arrays) != len(names) or not all(each.shape for each in arrays):
        raise InputError(
            f"reference must be a function, a path, or an array of all samples for each of {names}"
        )
    taken = 0

    def expect(condition: bool) -> None:
        if not condition:
            raise InputError(
                f"the reference has outputs for {len(arrays[0])} samples, which is not the number "
                "in the data set"
            )

    def take(batch: Batch) -> list[Any]:
        nonlocal taken
        taken += batch.count
        expect(all(len(each) >= taken for each in arrays))
        return [_native.to_array(to_host(each[taken - batch.count : taken])) for each in arrays]

    return OtherSide("the recording", take, lambda: expect(len(arrays[0]) == taken))
