"""Runs a new engine beside its model, and warns if they disagree."""

import contextlib
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch

from tensorkiln import _native
from tensorkiln._engine import Engine
from tensorkiln._host import to_host
from tensorkiln._log import Log
from tensorkiln._shapes import Ranges
from tensorkiln._torch.fakes import refuse_fakes
from tensorkiln._torch.source import EXPORT_LOCK, Source, examples_at
from tensorkiln._torch.state import state_restored

_HALF_TYPES = (torch.float16, torch.bfloat16)
# TF32 has the digits of FP16.
_ROUNDS_LIKE = {"tf32": torch.float16, "fp16": torch.float16, "bf16": torch.bfloat16}
# The relative L2 error that passes without a look at PyTorch's own.
_TOLERANCES = {None: 1e-3, torch.float16: 1e-2, torch.bfloat16: 5e-2}
# INT8 is judged on a data set. This only tells a result that has lost its meaning.
_INT8_TOLERANCE = 0.5


def check_engine(
    engine: Engine, source: Source, ranges: Ranges, precision: str | None, log: Log
) -> None:
    if engine.device != "cpu" and not torch.cuda.is_available():
        log("info", "The engine was not checked, because this PyTorch cannot use the GPU.")
        return
    _native.report_stage("checking")
    points: list[dict[str, int]] = [{}]
    if ranges:
        points += [
            {dim.name: getattr(dim, end) for dim in ranges.values()} for end in ("min", "max")
        ]
    with EXPORT_LOCK, torch.no_grad(), true_fp32(source.gpu() is not None):
        model = source.function()
        for point in points:
            examples = examples_at(source, ranges, point)
            where = ", ".join(f"{name}={size}" for name, size in point.items()) or "the examples"
            for problem in _compare(engine, source, model, examples, precision):
                log("warning", f"The engine and PyTorch disagree for {where}: {problem}.")


def _compare(
    engine: Engine,
    source: Source,
    model: Callable[..., Any],
    examples: list[torch.Tensor],
    precision: str | None,
) -> Iterator[str]:
    def run(function: Callable[..., Any], tensors: Sequence[torch.Tensor]) -> list[torch.Tensor]:
        with state_restored(source.module()):
            result = source.call(function, [tensor.clone() for tensor in tensors])
        return source.describe_result(result)[1].tensors

    expected = run(model, examples)
    refuse_fakes(expected)
    copies = [tensor.to(engine.device, copy=True) for tensor in examples]
    results = engine.run(dict(zip(source.names, copies, strict=True)))
    actual = [torch.as_tensor(result) for result in results.values()]
    if [tensor.shape for tensor in actual] != [tensor.shape for tensor in expected]:
        shapes = [[list(tensor.shape) for tensor in side] for side in (actual, expected)]
        yield f"the engine gives the shapes {shapes[0]}, and PyTorch {shapes[1]}"
        return

    weights = model.state_dict() if isinstance(model, torch.nn.Module) else {}
    tensors = [*examples, *expected, *filter(torch.is_tensor, weights.values())]
    own_half = next((tensor.dtype for tensor in tensors if tensor.dtype in _HALF_TYPES), None)
    half = own_half or _ROUNDS_LIKE.get(precision or "")
    errors = list(map(_relative_error, actual, expected))
    limits = [_TOLERANCES[half] if half or each.is_floating_point() else 0.0 for each in expected]

    if precision == "int8":
        limits = [_INT8_TOLERANCE] * len(limits)
    elif half is not None and any(
        error > limit for error, limit in zip(errors, limits, strict=True)
    ):
        # Rounding hurts some models more than others: see what it does to PyTorch's own result.
        with contextlib.suppress(RuntimeError):
            if own_half is None:
                with torch.autocast("cpu" if source.gpu() is None else "cuda", half):
                    other = run(model, examples)
            else:
                other = run(_in_fp32(model), [_widened(tensor) for tensor in examples])
            noises = map(_relative_error, other, expected)
            limits = [max(limit, 3 * noise) for limit, noise in zip(limits, noises, strict=True)]

    for port, error, limit in zip(engine.outputs, errors, limits, strict=True):
        if error > limit:
            yield f"'{port.name}' has a relative error of {error:.2g}, above {limit:.2g}"


def _relative_error(actual: torch.Tensor, expected: torch.Tensor) -> float:
    actual, expected = actual.cpu().double(), expected.cpu().double()
    of_all, mask = _l2_error(actual, expected), _native.mask_ceiling(to_host(expected))
    if mask == -math.inf:
        return of_all
    is_open = expected > mask
    return max(of_all, _l2_error(actual[is_open], expected[is_open]))


def _l2_error(actual: torch.Tensor, expected: torch.Tensor) -> float:
    same = (actual == expected) | (actual.isnan() & expected.isnan())
    difference = float(torch.where(same, 0, actual - expected).norm())
    if difference == 0:
        return 0.0
    scale = float(expected.nan_to_num(0, 0, 0).norm()) or 1.0
    return difference / scale if math.isfinite(difference) else math.inf


def _widened(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.float() if tensor.dtype in _HALF_TYPES else tensor


def _in_fp32(model: Callable[..., Any]) -> Callable[..., Any]:
    if not isinstance(model, torch.nn.Module):
        return model
    weights = {
        name: _widened(each) for name, each in [*model.named_parameters(), *model.named_buffers()]
    }
    return lambda *args, **kwargs: torch.func.functional_call(model, weights, args, kwargs)


@contextlib.contextmanager
def true_fp32(on_gpu: bool) -> Iterator[None]:
    """By default PyTorch's convolutions on a GPU are in TF32, too coarse to compare with."""
    if not on_gpu:
        yield
        return
    cudnn: Any = torch.backends.cudnn
    has_new_setting = hasattr(cudnn, "conv")
    owner = cudnn.conv if has_new_setting else cudnn
    name, exact = ("fp32_precision", "ieee") if has_new_setting else ("allow_tf32", False)
    before = getattr(owner, name)
    setattr(owner, name, exact)
    try:
        yield
    finally:
        setattr(owner, name, before)
