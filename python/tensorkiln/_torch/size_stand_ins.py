"""Stand-ins for the calls at which export would fix a size that varies.

Each has the key of the operator that it stands for, so that it compares equal to an export in which
the size is a number.
"""

import contextlib
import functools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch.fx.experimental.symbolic_shapes import statically_known_true

from tensorkiln._torch.stand_ins import define

aten = torch.ops.aten

#: How to write those stand-ins that no converter takes.
SPELLINGS: dict[Any, Callable[..., Any]] = {}


def _like(real: Any, results: Callable[..., Any], prefix: str = "") -> Any:
    """A stand-in whose sizes may all be symbols."""
    name, _, rest = str(real._schema).removeprefix("aten::").partition("(")
    for parameter in ("kernel_size", "stride", "steps"):
        for kind in ("int", "int[1]", "int[2]", "int[3]"):
            rest = rest.replace(f" {kind} {parameter}", f" SymI{kind[1:]} {parameter}")
    return define(f"{prefix}{name}({rest}", results, f"aten::{name}.default")


def _spelled(real: Any, spelling: Callable[..., Any]) -> Any:
    stand_in = _like(real, spelling, "spelled_")
    SPELLINGS[stand_in] = spelling
    return stand_in


def _varies(sizes: Any) -> bool:
    return any(isinstance(size, torch.SymInt) for size in _listed(sizes, 1))


def _listed(sizes: Any, rank: int) -> list[Any]:
    given = list(sizes) if isinstance(sizes, Sequence) else [] if sizes is None else [sizes]
    return given * rank if len(given) == 1 else given


def _max_pool1d_results(
    x: torch.Tensor,
    kernel_size: Any,
    stride: Any = (),
    padding: Any = (0,),
    dilation: Any = (1,),
    ceil_mode: bool = False,
) -> torch.Tensor:
    window = [1, *kernel_size], [1, *(stride or kernel_size)], [0, *padding], [1, *dilation]
    return x.new_empty(
        *x.shape[:-1], aten.max_pool2d(x.unsqueeze(-2), *window, ceil_mode).shape[-1]
    )


_MAX_POOL_1D = _like(aten.max_pool1d.default, _max_pool1d_results)


def _spanned_axes(x: torch.Tensor, kernel: Sequence[Any]) -> list[int]:
    axes = range(-len(kernel), 0)
    return [axis for axis in axes if statically_known_true(kernel[axis] == x.shape[axis])]


def _pool_in_two_steps(
    real: Any, x: torch.Tensor, kernel_size: Any, *args: Any, **kwargs: Any
) -> torch.Tensor:
    """A reduction over the axes that the kernel spans, and a pool over the others."""
    names = [parameter.name for parameter in real._schema.arguments[2:]]
    options = dict(zip(names, args, strict=False)) | kwargs
    kernel = list(kernel_size)
    stride = list(options.pop("stride", None) or kernel)
    whole = _spanned_axes(x, kernel)
    x = x.amax(whole, keepdim=True) if "max" in real.__name__ else x.mean(whole, keepdim=True)
    for axis in whole:
        kernel[axis] = stride[axis] = 1
    return x if {*kernel, *stride} == {1} else real(x, kernel, stride, **options)


def _pool(real: Any, rank: int, *args: Any, **kwargs: Any) -> Any:
    names = ["input", *(parameter.name for parameter in real._schema.arguments[1:])]
    options = dict(zip(names, args, strict=False)) | kwargs
    x = options.pop("input", None)
    if options.pop("return_indices", False) or x is None or "kernel_size" not in options:
        return None
    for name in options.keys() & {"kernel_size", "stride", "padding", "dilation"}:
        options[name] = _listed(options[name], rank)
    kernel = options["kernel_size"]
    stride = options.get("stride") or kernel
    padding, dilation = options.get("padding", [0] * rank), options.get("dilation", [1] * rank)
    if x.ndim - rank not in (1, 2) or {*map(len, (kernel, stride, padding, dilation))} != {rank}:
        return None
    varying = [axis for axis in range(-rank, 0) if _varies([kernel[axis], stride[axis]])]
    if not varying:
        is_needed = real is aten.max_pool1d.default and _varies(x.shape)
        return _MAX_POOL_1D(x, **options) if is_needed else None
    spanned = _spanned_axes(x, kernel)
    if (
        set(varying) <= set(spanned)
        and all((padding[axis], dilation[axis]) == (0, 1) for axis in spanned)
        and options.get("divisor_override") is None
        and x.is_floating_point()
    ):
        return _WHOLE_POOLS[real](x, **options)
    return None


_POOLS = {
    getattr(aten, f"{kind}_pool{rank}d").default: rank
    for kind in ("avg", "max")
    for rank in (1, 2, 3)
}
_WHOLE_POOLS = {
    real: _spelled(real, functools.partial(_pool_in_two_steps, real)) for real in _POOLS
}


def _linspace_results(start: Any, end: Any, steps: Any, **options: Any) -> torch.Tensor:
    return torch.empty(steps, **options)


_LINSPACE = _like(aten.linspace.default, _linspace_results)


def _linspace(start: Any, end: Any, steps: Any = None, **options: Any) -> Any:
    is_real = all(
        isinstance(each, int | float | torch.SymInt | torch.SymFloat) for each in (start, end)
    )
    if options.pop("requires_grad", False) or options.pop("out", None) is not None:
        return None
    if not is_real or not _varies(steps):
        return None
    # As PyTorch's own binding fills them in.
    options["device"] = torch.device(options.get("device") or torch.get_default_device())
    return _LINSPACE(start, end, steps, **{"pin_memory": False, **options})


def _grid_from_ranges(
    theta: torch.Tensor, size: Sequence[Any], align_corners: bool
) -> torch.Tensor:
    rank = len(size) - 2
    columns = theta.transpose(1, 2).reshape(theta.shape[0], *[1] * rank, rank + 1, rank)
    grid = columns.select(-2, rank)
    for index, count in enumerate(reversed(size[2:])):
        gaps = torch.sym_max(count - 1, 1)  # type: ignore[no-untyped-call]
        span = gaps if align_corners else count
        places = (torch.arange(count, device=theta.device) * 2 + 1 - count).double() / span
        grid = grid + places.to(theta.dtype).reshape(-1, *[1] * (index + 1)) * columns.select(
            -2, index
        )
    return grid


_AFFINE_GRID = _spelled(aten.affine_grid_generator.default, _grid_from_ranges)


def _affine_grid(
    theta: torch.Tensor, size: Sequence[Any], align_corners: bool | None = None
) -> Any:
    rank = len(size) - 2
    fits = theta.is_floating_point() and theta.shape[1:] == (rank, rank + 1) and rank in (2, 3)
    if fits and _varies(size[2:]) and theta.shape[0] == size[0]:
        return _AFFINE_GRID(theta, list(size), bool(align_corners))
    return None


_CALLS: dict[Any, Callable[..., Any]] = {
    torch.linspace: _linspace,
    F.affine_grid: _affine_grid,
    torch.affine_grid_generator: _affine_grid,
    **{
        getattr(owner, name): functools.partial(_pool, real, rank)
        for real, rank in _POOLS.items()
        for owner in (torch, F)
        if hasattr(owner, name := real.__name__.partition(".")[0])
    },
}


def call_with_varying_sizes(
    function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]
) -> Any:
    """The result of the call's stand-in, or None if it needs or has none."""
    return _CALLS[function](*args, **kwargs) if function in _CALLS else None


@contextlib.contextmanager
def symbolic_roots() -> Iterator[None]:
    """`math.sqrt` wants a float, which would fix a size."""
    own = math.sqrt

    def sqrt(number: Any, /) -> Any:
        if not isinstance(number, torch.SymInt | torch.SymFloat):
            return own(number)
        return torch.sym_float(number).__sym_sqrt__()  # type: ignore[no-untyped-call]

    math.sqrt = sqrt
    try:
        yield
    finally:
        math.sqrt = own
