"""The ways to get an engine or its plan."""

import sys
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from tensorkiln import _native
from tensorkiln._engine import Engine
from tensorkiln._errors import InputError, UnsupportedError
from tensorkiln._log import Log
from tensorkiln._options import (
    FilePath,
    expect_precision,
    find_cuda_libraries,
    make_options,
    path_text,
)
from tensorkiln._plan import Plan
from tensorkiln._shapes import Shapes

if TYPE_CHECKING:
    from tensorkiln._torch.source import Source


def compile(
    model: object,
    inputs: object = None,
    *,
    kwargs: Mapping[str, Any] | None = None,
    target: str = "auto",
    device: int | None = None,
    precision: str | None = None,
    shapes: Shapes | None = None,
    fallback: bool = True,
    check: bool = True,
    tune: str = "auto",
    threads: int | None = None,
    workspace: int | None = None,
    cache_dir: FilePath | None = None,
    strict_nan: bool = False,
    metadata: Mapping[str, str] | None = None,
    log_level: str | None = None,
) -> Engine:
    """Builds an engine from a model, which is left unchanged.

    Args:
        model: An `nn.Module`, a function, an `ExportedProgram`, or the path of a `.pt2` file.
        inputs: Example arguments: a tuple, or one tensor. Optional for an exported program.
        kwargs: Example keyword arguments.
        target: "cpu", "cuda", or "auto": the GPU if the examples are on one.
        device: The GPU's index; by default that of the examples.
        precision: "fp32", "tf32", "fp16" or "bf16"; by default the model's own. Inputs and
            outputs keep the model's types.
        shapes: Ranges of sizes by input name or position, as in `{"x": ((1, 32), 3, 224, 224)}`.
        fallback: Either way, an operator with no converter raises `UnsupportedError`.
        check: Run the examples and the ends of each range through the engine and the model, and
            warn if they disagree.
        tune: "auto" times the likely kernels, "full" all of them. "none" needs no device.
        threads: CPU threads for one run; by default one for each core.
        workspace: The most scratch memory, in bytes, that a library kernel may ask for.
        cache_dir: Where tuning results and compiled kernels are kept.
        strict_nan: Keep NaN and infinity through fused convolutions, matmuls and pools too.
        metadata: Strings to store with the engine.
        log_level: "error", "warning", "info", "verbose" (the trace) or "debug".
    """
    log = Log(log_level)
    strings = _checked_metadata(metadata)
    source, target, device = _open(model, inputs, kwargs, target, device, precision)
    from tensorkiln._torch import check_engine, import_source

    options = make_options(
        target=target,
        device=device,
        tune=tune,
        threads=threads,
        workspace=workspace,
        cache_dir=cache_dir,
        log=log,
    )
    imported = import_source(source, shapes, target, log)
    signature = imported.signature
    compiled = _native.compile(
        imported.importer, options, precision, bool(strict_nan), strings, signature.to_json()
    )
    engine = Engine(compiled, signature)
    if check and not _native.target_obstacle(compiled.target(), device or 0):
        check_engine(engine, source, imported.ranges, precision, log)
    return engine


def inspect(
    model: object,
    inputs: object = None,
    *,
    kwargs: Mapping[str, Any] | None = None,
    target: str = "auto",
    device: int | None = None,
    precision: str | None = None,
    shapes: Shapes | None = None,
    fallback: bool = True,
    strict_nan: bool = False,
    log_level: str | None = None,
) -> Plan:
    """The plan that `compile` would make with these arguments. It needs no device."""
    log = Log(log_level)
    source, target, device = _open(model, inputs, kwargs, target, device, precision)
    from tensorkiln._torch import import_source

    options = make_options(
        target=target,
        device=device,
        tune="none",
        threads=None,
        workspace=None,
        cache_dir=None,
        log=log,
    )
    importer = import_source(source, shapes, target, log).importer
    return Plan(
        _native.compile(importer, options, precision, bool(strict_nan), {}, "", plan_only=True)
    )


def load(
    path: FilePath,
    *,
    target: str = "auto",
    device: int | None = None,
    tune: str = "auto",
    threads: int | None = None,
    workspace: int | None = None,
    cache_dir: FilePath | None = None,
    log_level: str | None = None,
) -> Engine:
    """Reads an engine file. It needs no PyTorch.

    The options are those of `compile`. The target "auto" is the one that the engine was built for,
    if this machine has it.
    """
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
