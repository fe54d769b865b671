"""From what the user gave `compile` to an imported graph."""

import dataclasses
import os
from collections.abc import Mapping
from typing import Any

import torch
from torch.export import ExportedProgram

from tensorkiln._errors import InputError, UnsupportedError
from tensorkiln._log import Log
from tensorkiln._native import Importer
from tensorkiln._shapes import Ranges, Shapes
from tensorkiln._signature import Signature, example_arguments
from tensorkiln._torch.conversion import Conversion, Failures, describe_write, has_converter
from tensorkiln._torch.eager import EagerSource
from tensorkiln._torch.exported import ExportedSource, read_program
from tensorkiln._torch.lowering import lower, stride_sensitive_inputs, weight_writes
from tensorkiln._torch.nodes import input_nodes
from tensorkiln._torch.sizes import Sizes
from tensorkiln._torch.source import EXPORT_LOCK, Capture, Source


@dataclasses.dataclass(frozen=True)
class Imported:
    importer: Importer
    signature: Signature
    ranges: Ranges


def open_source(model: object, inputs: object, kwargs: Mapping[str, Any] | None) -> Source:
    if kwargs is not None and not isinstance(kwargs, Mapping):
        raise InputError(f"kwargs must be a mapping; got {type(kwargs).__name__}")
    args, kwargs = example_arguments(inputs), kwargs or {}
    if isinstance(model, str | os.PathLike):
        source = ExportedSource(read_program(os.fsdecode(model)), args, kwargs)
        source.is_bare_file = not args and not kwargs
        return source
    if isinstance(model, ExportedProgram):
        return ExportedSource(model, args, kwargs)
    if callable(model):
        return EagerSource(model, args, kwargs)
    raise InputError(
        "model must be an nn.Module, a function, an ExportedProgram or the path of a .pt2 file; "
        f"got {type(model).__name__}"
    )


def import_source(source: Source, shapes: Shapes | None, target: str, log: Log) -> Imported:
    """Captures and converts the model, and logs its calls."""
    importer = Importer(target, torch.__version__)
    with EXPORT_LOCK, source.capture(shapes) as (capture, ranges):
        for origin in capture.origins:
            importer.add_origin(origin.call, origin.module, *dataclasses.astuple(origin.place))
        failures = Failures(capture.origins)
        dense = stride_sensitive_inputs(capture.program)
        _convert(importer, source, capture, ranges, failures)
    for index, origin in enumerate(capture.origins):
        log("verbose", origin.record(supported=index not in failures))
    failures.raise_if_any()
    return Imported(importer, dataclasses.replace(capture.signature, dense=dense), ranges)


def _convert(
    importer: Importer, source: Source, capture: Capture, ranges: Ranges, failures: Failures
) -> None:
    writes = [*weight_writes(capture.program), *capture.assignments]
    for node, weight in writes:
        failures.add(node, describe_write(weight, capture))
    try:
        program = lower(capture.program, lambda key: has_converter(importer, key))
    except Exception as error:
        if writes:
            return
        raise UnsupportedError(f"PyTorch cannot decompose the model: {error}") from error
    sizes = Sizes(importer, source, input_nodes(program), ranges)
    Conversion(importer, program, sizes, failures).run(capture, source.names)
