"""From what the user gave `compile` to an imported graph."""

import contextlib
import dataclasses
import functools
import os
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import torch
from torch.export import ExportedProgram
from torch.fx import Node

from tensorkiln import _native
from tensorkiln._errors import InputError, UnsupportedError
from tensorkiln._log import Log
from tensorkiln._native import Importer
from tensorkiln._options import Fallback
from tensorkiln._precision import CallFinder
from tensorkiln._shapes import Ranges, Shapes
from tensorkiln._signature import Signature, example_arguments
from tensorkiln._torch.architecture import describe_captured
from tensorkiln._torch.conversion import Conversion, describe_write, has_converter
from tensorkiln._torch.eager import EagerSource
from tensorkiln._torch.exported import ExportedSource, read_program
from tensorkiln._torch.failures import Failures, Reasons, describe
from tensorkiln._torch.keeping import find_calls, kept_origins
from tensorkiln._torch.labels import add_labels
from tensorkiln._torch.lowering import (
    can_decompose,
    lower,
    pure_key,
    stride_sensitive_inputs,
    weight_writes,
)
from tensorkiln._torch.nodes import all_nodes, operator_key
from tensorkiln._torch.origins import origin_of
from tensorkiln._torch.partitions import is_pinned
from tensorkiln._torch.rewrites import obstacles
from tensorkiln._torch.sizes import Sizes
from tensorkiln._torch.source import EXPORT_LOCK, Capture, Lowering, Source
from tensorkiln._torch.state import path_of, quoted
from tensorkiln._torch.strides import addressed_inputs


@dataclasses.dataclass(frozen=True)
class Imported:
    importer: Importer
    signature: Signature
    ranges: Ranges
    find_calls: CallFinder
    #: What was converted, and the labels of its nodes' values.
    program: ExportedProgram
    labels: dict[Node, str]
    #: Gives what the engine must remember for `refit`.
    describe: Callable[[], str]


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


def import_source(
    source: Source,
    shapes: Shapes | None,
    target: str,
    fallback: Fallback,
    log: Log,
    output_names: Sequence[str] = (),
) -> Imported:
    """Captures and converts the model, and logs its calls."""
    _native.report_stage("capturing the model")
    with EXPORT_LOCK, source.capture(shapes) as (capture, ranges):
        _native.report_stage("converting")
        if output_names:
            _name_outputs(capture, output_names, source.names)
        dense = sorted(
            {*stride_sensitive_inputs(capture.program), *addressed_inputs(capture.program)}
        )
        attempts = _Attempts(source, capture, ranges, target, fallback)
        conversion = attempts.first()
        unsupported = conversion.failures.origins()
        if fallback.allowed:
            conversion = attempts.with_fallback(conversion)
        if not conversion.failures:
            attempts.check_ranges(conversion.program)
        labels = add_labels(conversion, capture.origins)
    for index, origin in enumerate(capture.origins):
        log("verbose", origin.record(supported=index not in unsupported))
    if conversion.failures:
        raise conversion.failures.error(capture.origins)
    _warn_of_training(source.module(), log)
    _warn_of_assertions(capture, log)
    if capture.drifting:
        log(
            "warning",
            f"Every call changes the model's {quoted(capture.drifting)}. An engine has no state, "
            "and always does what the first call does.",
        )
    if conversion.fallbacks:
        entries = describe(conversion.fallbacks.items(), capture.origins)
        text = "\n  ".join(["The engine leaves these calls to PyTorch, and so needs it:", *entries])
        log("warning" if unsupported else "info", text)
    signature = dataclasses.replace(capture.signature, dense=dense)
    finder = functools.partial(find_calls, "precision_overrides", source.module(), capture)
    describer = functools.partial(describe_captured, source, capture)
    return Imported(
        conversion.importer, signature, ranges, finder, conversion.program, labels, describer
    )


def _warn_of_training(model: torch.nn.Module | None, log: Log) -> None:
    """Any code may read `training`, and the engine keeps the branch that it took."""
    for path, part in model.named_modules() if model is not None else ():
        # A traced graph's mode was settled when it was traced.
        if isinstance(part, torch.fx.GraphModule) and part is model:
            return
        if part.training:
            whose = f"The model's '{path}'" if path else "The model"
            log("warning", f"{whose} is in training mode, and is compiled so; call model.eval().")
            return


def _warn_of_assertions(capture: Capture, log: Log) -> None:
    """To check one, the host would have to wait for the GPU."""
    found = [
        (node, "check this outside the engine")
        for node in all_nodes(capture.program)
        if operator_key(node.target).startswith(("aten::_assert_async", "aten::_is_all_true"))
    ]
    if found:
        entries = describe(found, capture.origins)
        log(
            "warning",
            "\n  ".join(["The engine makes no assertion of a tensor's values:", *entries]),
        )


class _Attempts:
    """Whether a converter takes a call is only known by trying, so a model may need several."""

    def __init__(
        self, source: Source, capture: Capture, ranges: Ranges, target: str, fallback: Fallback
    ) -> None:
        self._source, self._capture, self._ranges = source, capture, ranges
        self._target = target
        self._min_calls = fallback.min_partition if fallback.allowed else 0
        self._kept = kept_origins(fallback.keep, source.module(), capture)
        # Export makes up the names of tensors that are in no module of the model.
        writes = [
            (node, path_of(capture.program.constants.get(name), source.original()) or name)
            for node, name in weight_writes(capture.program)
        ]
        self._obstacles = [
            (node, describe_write(weight, capture))
            for node, weight in [*writes, *capture.assignments]
        ] + list(obstacles(capture.program))
        #: The operators that are decomposed at an origin, because their converter refuses there.
        self._decomposed: set[tuple[str, int]] = set()
        self._lowerings: dict[ExportedProgram, Lowering] = {}
        self._has_converter = functools.cache(functools.partial(has_converter, self._importer()))

    def first(self) -> Conversion:
        """Leaves to PyTorch only what the user asked for."""
        conversion = self._convert(self._lower(()), {})
        refused = {
            (key, origin_of(node))
            for node, reason in conversion.failures.refused.items()
            if reason and self._has_converter(key := pure_key(node)) and can_decompose(node)
        }
        if refused and not conversion.failures.fatal:
            with contextlib.suppress(UnsupportedError):
                other = self._convert(self._lower(refused), {})
                if other.failures.origins() < conversion.failures.origins():
                    self._decomposed = refused
                    return other
        return conversion

    def with_fallback(self, conversion: Conversion) -> Conversion:
        failures = conversion.failures
        if failures and not self._obstacles and conversion.program is not self._capture.program:
            # PyTorch does better with a call than with its pieces, and then makes its checks.
            program = self._lower(self._decomposed, failures.origins())
            if not (whole := self._convert(program, {})).failures.fatal:
                conversion = whole
        left: dict[Node, str] = {}
        while conversion.failures.refused and not conversion.failures.fatal:
            left |= conversion.failures.refused
            conversion = self._convert(conversion.program, left)
        return conversion

    def check_ranges(self, program: ExportedProgram) -> None:
        if self._capture.check_lowered is not None and program is not self._capture.program:
            self._capture.check_lowered(program, self._lowerings[program])

    def _importer(self) -> Importer:
        importer = Importer(self._target, torch.__version__)
        for origin in self._capture.origins:
            importer.add_origin(origin.call, origin.module, *dataclasses.astuple(origin.place))
        return importer

    def _lower(
        self, refused: Collection[tuple[str, int]], whole: Collection[int] = ()
    ) -> ExportedProgram:
        def lowering(program: ExportedProgram) -> ExportedProgram:
            try:
                return lower(program, self._has_converter, {*self._kept, *whole}, refused)
            except Exception as error:
                if self._obstacles:
                    raise Failures(self._obstacles).error(self._capture.origins) from error
                raise UnsupportedError(f"PyTorch cannot decompose the model: {error}") from error

        lowered = lowering(self._capture.program)
        self._lowerings[lowered] = lowering
        return lowered

    def _convert(self, program: ExportedProgram, left: Reasons) -> Conversion:
        kept = {
            node: self._kept[origin_of(node)]
            for node in all_nodes(program)
            if origin_of(node) in self._kept and not is_pinned(node)
        }
        importer = self._importer()
        sizes = Sizes(importer, self._source, program, self._ranges)
        conversion = Conversion(
            importer, self._capture, program, sizes, {**left, **kept}, self._min_calls
        )
        conversion.failures.fatal += self._obstacles
        conversion.run(self._source.names)
        return conversion


def _name_outputs(capture: Capture, names: Sequence[str], inputs: Sequence[str]) -> None:
    if len(names) != len(capture.output_names) or len({*names} - {"", *inputs}) != len(names):
        raise InputError(
            f"output_names must have a name for each of the outputs {capture.output_names}, unlike "
            f"the others and the inputs'; got {list(names)}"
        )
    capture.output_names = list(names)
