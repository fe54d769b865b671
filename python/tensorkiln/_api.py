"""The ways to get an engine or its plan."""

import functools
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from tensorkiln import _native
from tensorkiln._check import check_file_engine
from tensorkiln._engine import Engine
from tensorkiln._errors import InputError, UnsupportedError
from tensorkiln._files import is_file_model, open_file_model, pytorch_output_names
from tensorkiln._kernels import load_plugins
from tensorkiln._log import Log
from tensorkiln._options import (
    Fallback,
    FilePath,
    expect_precision,
    find_cuda_libraries,
    make_options,
    path_text,
)
from tensorkiln._plan import Plan
from tensorkiln._precision import Refinements
from tensorkiln._progress import shows_progress
from tensorkiln._shapes import Shapes

if TYPE_CHECKING:
    from tensorkiln._torch.source import Source


@shows_progress
def compile(
    model: object,
    inputs: object = None,
    *,
    kwargs: Mapping[str, Any] | None = None,
    target: str = "auto",
    device: int | None = None,
    precision: str | None = None,
    precision_overrides: Mapping[Any, str] | None = None,
    calibration: Iterable[Any] | None = None,
    calibration_method: str | None = None,
    tolerance: float | None = None,
    shapes: Shapes | None = None,
    params: object = None,
    outputs: Sequence[str] | None = None,
    output_names: Sequence[str] | None = None,
    fallback: bool = True,
    keep_in_torch: object = None,
    min_partition: int = 2,
    check: bool = True,
    tune: str = "auto",
    threads: int | None = None,
    workspace: int | None = None,
    cache_dir: FilePath | None = None,
    strict_nan: bool = False,
    metadata: Mapping[str, str] | None = None,
    plugins: Iterable[FilePath] | FilePath | None = None,
    log_level: str | None = None,
) -> Engine:
    """Builds an engine from a model, which is left unchanged.

    Args:
        model: An `nn.Module`, a function, an `ExportedProgram`, an `onnx.ModelProto`, an MXNet
            Symbol or block, or the path of a `.pt2`, ONNX or MXNet `-symbol.json` file.
        inputs: Example arguments: a tuple, or one tensor. Optional where the shapes are stated.
        kwargs: Example keyword arguments.
        target: "cpu", "cuda", or "auto": where the examples are, else the GPU if there is one.
            Or "tensorrt", the installed one; "tensorrt:8.6" and "tensorrt:rtx-1.7" name a release.
        device: The GPU's index; by default that of the examples.
        precision: "fp32", "tf32", "fp16", "bf16" or "int8"; by default the model's own. Inputs
            and outputs keep the model's types.
        precision_overrides: Other precisions, by submodule, path, class, function or operator.
        calibration: Samples like the engine's real inputs, for "int8" or a tolerance.
        calibration_method: "percentile" (the default), "minmax" or "entropy".
        tolerance: The relative L2 error against FP32 that the results may have on the samples.
            A few calls are pinned to FP32 if that takes it; `engine.plan.pinned` lists them.
        shapes: Ranges of sizes by input name or position, as in `{"x": ((1, 32), 3, 224, 224)}`.
        params: MXNet's weights: a path, a mapping, or `(arg_params, aux_params)`. By default the
            one `.params` file with the symbol's prefix.
        outputs: The values at which to cut an ONNX or MXNet graph.
        output_names: Other names for the results, in their order.
        fallback: Leave to PyTorch the calls that have no converter, with a warning. If False, one
            `UnsupportedError` lists them all.
        keep_in_torch: Operators, functions, submodules, their paths or classes, to leave to it.
        min_partition: The fewest calls worth compiling between those that are left to PyTorch,
            or worth a TensorRT partition.
        check: Run the examples and the ends of each range through the engine and the framework, or
            else the unoptimised model, and warn if they disagree.
        tune: "auto" times the likely kernels, "full" all of them. "none" needs no device.
        threads: CPU threads for one run; by default one for each core.
        workspace: The most scratch memory, in bytes, that a library kernel may ask for.
        cache_dir: Where tuning results and compiled kernels are kept.
        strict_nan: Keep NaN and infinity through fused convolutions, matmuls and pools too.
        metadata: Strings to store with the engine.
        plugins: Shared libraries that supply custom kernels and converters to this process.
        log_level: "error", "warning", "info", "verbose" (the trace) or "debug".
    """
    load_plugins(plugins)
    log = Log(log_level)
    strings = _checked_metadata(metadata)
    options_for = functools.partial(
        make_options, tune=tune, threads=threads, workspace=workspace, cache_dir=cache_dir, log=log
    )
    ladder = Fallback.of(fallback, keep_in_torch, min_partition)
    refinements = Refinements(precision_overrides, calibration, calibration_method, tolerance)
    if is_file_model(model):
        file = open_file_model(model, inputs, kwargs, shapes, params, outputs, output_names)
        target, device = file.placement(target, device)
        options = options_for(target=target, device=device)
        engine = Engine(
            file.compile(
                options,
                log_level,
                precision,
                strict_nan,
                strings,
                refinements=refinements.native(),
                **ladder.for_tensorrt(),
            )
        )
        if check:
            check_file_engine(engine, file, log)
        return engine
    names = pytorch_output_names(params, outputs, output_names)
    source, target, device = _open(model, inputs, kwargs, target, device, precision)
    from tensorkiln._torch import check_engine, import_source

    options = options_for(target=target, device=device)
    imported = import_source(source, shapes, target, ladder, log, names)
    signature = imported.signature
    compiled = _native.compile(
        imported.importer,
        options,
        precision,
        bool(strict_nan),
        strings,
        signature.to_json(),
        refinements=refinements.native(signature, imported.find_calls),
        architecture=imported.describe(),
        **ladder.for_tensorrt(),
    )
    engine = Engine(compiled, signature)
    if check and not _native.target_obstacle(compiled.target(), device or 0):
        check_engine(engine, source, imported.ranges, refinements.coarsest(precision), log)
    return engine


@shows_progress
def inspect(
    model: object,
    inputs: object = None,
    *,
    kwargs: Mapping[str, Any] | None = None,
    target: str = "auto",
    device: int | None = None,
    precision: str | None = None,
    precision_overrides: Mapping[Any, str] | None = None,
    calibration: Iterable[Any] | None = None,
    calibration_method: str | None = None,
    tolerance: float | None = None,
    shapes: Shapes | None = None,
    params: object = None,
    outputs: Sequence[str] | None = None,
    output_names: Sequence[str] | None = None,
    fallback: bool = True,
    keep_in_torch: object = None,
    min_partition: int = 2,
    strict_nan: bool = False,
    plugins: Iterable[FilePath] | FilePath | None = None,
    log_level: str | None = None,
) -> Plan:
    """The plan that `compile` would make with these arguments. It needs no device."""
    load_plugins(plugins)
    log = Log(log_level)
    options_for = functools.partial(
        make_options, tune="none", threads=None, workspace=None, cache_dir=None, log=log
    )
    ladder = Fallback.of(fallback, keep_in_torch, min_partition)
    refinements = Refinements(precision_overrides, calibration, calibration_method, tolerance)
    if is_file_model(model):
        file = open_file_model(model, inputs, kwargs, shapes, params, outputs, output_names)
        target, device = file.placement(target, device)
        options = options_for(target=target, device=device)
        return Plan(
            file.compile(
                options,
                log_level,
                precision,
                strict_nan,
                {},
                plan_only=True,
                refinements=refinements.native(),
                **ladder.for_tensorrt(),
            )
        )
    names = pytorch_output_names(params, outputs, output_names)
    source, target, device = _open(model, inputs, kwargs, target, device, precision)
    from tensorkiln._torch import import_source

    options = options_for(target=target, device=device)
    imported = import_source(source, shapes, target, ladder, log, names)
    return Plan(
        _native.compile(
            imported.importer,
            options,
            precision,
            bool(strict_nan),
            {},
            "",
            plan_only=True,
            refinements=refinements.native(imported.signature, imported.find_calls),
            **ladder.for_tensorrt(),
        )
    )


@shows_progress
def load(
    path: FilePath,
    *,
    target: str = "auto",
    device: int | None = None,
    tune: str = "auto",
    threads: int | None = None,
    workspace: int | None = None,
    cache_dir: FilePath | None = None,
    plugins: Iterable[FilePath] | FilePath | None = None,
    log_level: str | None = None,
) -> Engine:
    """Reads an engine file. It needs no PyTorch.

    The options are those of `compile`. The target "auto" is the one that the engine was built for,
    if this machine has it.
    """
    load_plugins(plugins)
    options = make_options(
        target=target,
        device=device,
        tune=tune,
        threads=threads,
        workspace=workspace,
        cache_dir=cache_dir,
        log=Log(log_level),
    )
    return Engine(_native.load(path_text("path", path), options))


def _open(
    model: object,
    inputs: object,
    kwargs: Mapping[str, Any] | None,
    target: str,
    device: int | None,
    precision: str | None,
) -> tuple["Source", str, int | None]:
    """The model with its examples, and the target and the device that they imply."""
    expect_precision(precision)
    _require_torch()
    from tensorkiln._torch import open_source

    source = open_source(model, inputs, kwargs)
    gpu = source.gpu()
    device = gpu if device is None else device
    if target == "auto" and source.is_bare_file:
        find_cuda_libraries()
        target = "cpu" if _native.target_obstacle("cuda") else "cuda"
    elif target == "auto":
        target = "cpu" if gpu is None else "cuda"
    return source, target, device


def _checked_metadata(metadata: object) -> dict[str, str]:
    if metadata is None:
        return {}
    if not isinstance(metadata, Mapping) or not all(
        isinstance(text, str) for pair in metadata.items() for text in pair
    ):
        raise InputError(f"metadata must map strings to strings; got {metadata!r}")
    return dict(metadata)


def _require_torch() -> None:
    try:
        import torch  # noqa: F401
    except ImportError as error:
        raise UnsupportedError(
            f"compiling a model needs PyTorch, which {sys.executable} cannot import: {error}"
        ) from error
