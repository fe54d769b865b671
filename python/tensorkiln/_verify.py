"""Compares an engine with its framework at every value that the engine keeps."""

import dataclasses
import json
import math
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from tensorkiln import _native, _onnx_runtime
from tensorkiln._engine import Engine
from tensorkiln._engine import expect_engine as expect_engine
from tensorkiln._errors import InputError
from tensorkiln._files import FileModel, is_file_model, open_file_model, pytorch_output_names
from tensorkiln._host import arrays_in, copy_of, is_array, to_host
from tensorkiln._options import FilePath, path_text
from tensorkiln._other_side import is_self_check
from tensorkiln._page import Report
from tensorkiln._profile import Call
from tensorkiln._progress import shows_progress
from tensorkiln._structure import map_tensors

_Record = TypeVar("_Record")


@dataclasses.dataclass(frozen=True)
class QuotedCall(Call):
    """With the text of its line. A node of a file has its name as `module`, and the line 0."""

    function: str
    source: str


@dataclasses.dataclass(frozen=True)
class OperatorReport(QuotedCall):
    """The result of a call, as the engine stores it. Errors are relative."""

    value: str
    kernel: str
    type: str
    precision: str
    #: In an ordinary run.
    error: float
    #: When its kernels start from the reference's values. `tolerance` bounds this one.
    made: float
    #: What starting from the engine's own values changes.
    inherited: float
    tolerance: float
    at_fault: bool
    #: The calls since the values that were compared before.
    group: list[QuotedCall]


@dataclasses.dataclass(frozen=True)
class OutputReport:
    name: str
    error: float
    tolerance: float


@dataclasses.dataclass(frozen=True)
class Divergence(QuotedCall):
    #: "converter", "kernel", "fusion", "pass", "overflow", "underflow", "capture" or "unknown".
    cause: str
    explanation: str
    error: float
    tolerance: float
    group: list[QuotedCall]


@dataclasses.dataclass(frozen=True)
class NonFinite(QuotedCall):
    #: "overflow" or "nan".
    kind: str
    #: Whether the reference has the NaN too.
    in_reference: bool
    #: The reference's largest finite magnitude there.
    largest: float


@dataclasses.dataclass(frozen=True, repr=False)
class Verification(Report):
    """What `verify` found. It prints as a table."""

    ok: bool
    reference: str
    self_check: bool
    operators: list[OperatorReport]
    outputs: list[OutputReport]
    first_divergence: Divergence | None
    first_non_finite: NonFinite | None
    reproducer: Path | None
    notes: list[str]
    #: As the command's `--json` prints it.
    json: str
    text: str

    def _finding(self) -> tuple[str, object]:
        return "verification", json.loads(self.json)

    def __repr__(self) -> str:
        return self.text.rstrip()


@shows_progress
def verify(
    engine: Engine,
    model: object,
    inputs: object = None,
    reference: object = None,
    *,
    kwargs: Mapping[str, Any] | None = None,
    params: object = None,
    outputs: Sequence[str] | None = None,
    reproducer: FilePath | None = None,
) -> Verification:
    """Finds the first call of the model at which the engine goes wrong, if there is one.

    Args:
        engine: What was built from the model, now or earlier.
        model: As for `compile`. With None, the engine's own graph stands for it.
        inputs: The arguments: a tuple, or one tensor. By default those of a recording.
        reference: By default PyTorch or ONNX Runtime, or else a self-check. It may be "self" for
            that, a recording (the path of a `.npz` file, or arrays by name), the outputs, or a
            function that gives them.
        kwargs: Keyword arguments.
        params: MXNet's weights, as for `compile`.
        outputs: Where the graph was cut, if the engine's outputs have other names.
        reproducer: A folder in which to write the piece that fails, with its inputs.
    """
    expect_engine(engine)
    folder = b"" if reproducer is None else os.fsencode(path_text("reproducer", reproducer))
    recording = _read_recording(reference)
    if inputs is None and not kwargs and recording is not None and engine.inputs:
        recorded = [_recorded_input(recording, port.name) for port in engine.inputs]
        inputs, kwargs = engine._signature.unflatten(recorded)
    args, named = engine._signature.call_arguments(inputs, kwargs)
    hosts = list(map(to_host, engine._signature.flatten(args, named)))
    _native.HostRunner(engine._model).run(hosts)  # Its errors for bad inputs are the clearest.

    other, notes = None, list[str]()
    if model is None:
        source = _native.SourceGraph.of_engine(engine._model)
        notes.append("The engine's own graph stood for the model, so its passes were not checked.")
    elif is_file_model(model):
        file = open_file_model(model, None, None, None, params, outputs, None, len(hosts))
        source = _native.SourceGraph.of_file(engine._model, file.path, file.how, hosts)
        if reference is None and file.onnx is not None:
            other = _record_onnx(engine, file, source, hosts, notes)
    else:
        pytorch_output_names(params, outputs, None)
        from tensorkiln._torch import open_source
        from tensorkiln._torch.reference import import_and_record

        source, other, notes = import_and_record(
            open_source(model, args, named), engine._model.target(), reference is None
        )

    if recording is not None:
        name = "the recording" + ("" if isinstance(reference, Mapping) else f" {reference}")
        arrays = {key: to_host(array) for key, array in recording.items()}
        other = _native.Reference.of_recording(engine._model, source, hosts, arrays, name)
    elif reference is not None and not is_self_check(reference):
        other = _native.Reference("the given reference")
        args, named = map_tensors((args, named), is_array, copy_of)  # It may write to them.
        result = reference(*args, **named) if callable(reference) else reference
        other.set_outputs(list(map(to_host, arrays_in(result))))
    return _parse(*_native.verify(engine._model, source, hosts, other, folder, notes))


def _read_recording(reference: object) -> Mapping[str, Any] | None:
    if isinstance(reference, str | os.PathLike) and not is_self_check(reference):
        return _native.read_arrays(os.fsencode(reference))
    if isinstance(reference, Mapping) and all(map(is_array, reference.values())):
        return reference
    return None


def _recorded_input(recording: Mapping[str, Any], name: str) -> Any:
    if name not in recording:
        raise InputError(f"no inputs were given, and the recording has no array for '{name}'")
    return recording[name]


def _record_onnx(
    engine: Engine,
    file: FileModel,
    source: _native.SourceGraph,
    inputs: list[object],
    notes: list[str],
) -> _native.Reference | None:
    assert file.onnx is not None
    labels = source.labels()
    feeds = {
        port.name: _native.to_array(each) for port, each in zip(engine.inputs, inputs, strict=True)
    }
    try:
        runtime = _onnx_runtime.OnnxRuntime(file.onnx, labels)
        is_named = all(name in labels for name in source.outputs())
        results = source.outputs() if is_named else file.how.outputs or runtime.outputs
        values = runtime.run([*labels, *results], feeds)
    except _onnx_runtime.CannotRunError as error:
        notes.append(f"{_onnx_runtime.NAME} was not used: {error}")
        return None
    reference = _native.Reference(_onnx_runtime.NAME)
    reference.set_outputs([to_host(values[name]) for name in results])
    for name in labels:
        if isinstance(values[name], np.ndarray):
            reference.add_value(name, to_host(values[name]))
    return reference


def _record(kind: type[_Record], fields: Mapping[str, Any]) -> _Record:
    """JSON has no infinity, which is the one thing that null stands for in these."""
    values = {key: math.inf if value is None else value for key, value in fields.items()}
    if "group" in fields:
        values["group"] = [QuotedCall(**call) for call in fields["group"]]
    return kind(**values)


def _parse(text: bytes, stored: bytes) -> Verification:
    found = json.loads(stored)
    divergence, non_finite = found["first_divergence"], found["first_non_finite"]
    return Verification(
        found["ok"],
        found["reference"],
        found["self_check"],
        [_record(OperatorReport, each) for each in found["operators"]],
        [_record(OutputReport, each) for each in found["outputs"]],
        divergence and _record(Divergence, divergence),
        non_finite and _record(NonFinite, non_finite),
        found["reproducer"] and Path(found["reproducer"]),
        found["notes"],
        stored.decode(),
        text.decode(errors="replace"),
    )
