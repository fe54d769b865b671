"""Exports a model for ranges of sizes, and proves that one program serves them all.

Export follows the model's branches for one example, and notes the conditions on sizes under which
it would go the same way. It also assumes, without a note, that no size is 1. So wherever a
condition fails or a size is 1, the model is exported again, and must do the same there.
"""

import itertools
import math
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any

import torch
from torch.fx.experimental.symbolic_shapes import SYMPY_INTERP
from torch.utils._sympy.printers import PythonPrinter

from tensorkiln._errors import Error, InputError, UnsupportedError
from tensorkiln._shapes import Axis, Dim, Ranges, Shapes, parse_shapes
from tensorkiln._torch.fingerprint import first_difference
from tensorkiln._torch.nodes import input_nodes
from tensorkiln._torch.origins import origin_of
from tensorkiln._torch.sizes import expression_of
from tensorkiln._torch.source import Capture, Source, examples_at

Export = Callable[[list[torch.Tensor], Collection[Axis]], Capture]
#: A size for some ranges, by name.
Point = dict[str, int]

# A condition that fails for more sizes than this is a real limit of the program.
_MOST_EXCEPTIONS = 8
# A condition on several ranges is tried on a grid of about this many points.
_MOST_POINTS = 200_000


def export_for_ranges(source: Source, export: Export, shapes: Shapes) -> tuple[Capture, Ranges]:
    """The capture, and the ranges of the stated axes and of those that must equal them."""
    stated, inputs = parse_shapes(shapes, source.names, [tensor.shape for tensor in source.tensors])
    examples = {
        (position, axis): size
        for position, tensor in enumerate(source.tensors)
        for axis, size in enumerate(tensor.shape)
    }
    free = {axis: size for axis, size in examples.items() if axis[0] not in inputs}
    # Export fixes an axis whose example is 1, so those are traced at the range's next size.
    grown = {dim.name: dim.sizes()[1] for axis, dim in stated.items() if examples[axis] == 1}
    alike = [axis for axis, size in free.items() if size > 1 and size in map(examples.get, stated)]

    def attempt(followers: Ranges) -> tuple[Capture, Ranges]:
        ranges = stated | followers
        capture = export(examples_at(source, ranges, grown), [*ranges, *alike])
        return capture, _spread(source, capture, stated)

    try:
        capture, ranges = attempt({})
    except Error:
        # Perhaps other axes of size 1 have to grow with the stated ones.
        followers = {
            axis: dim
            for (_, index), dim in stated.items()
            for axis, size in free.items()
            if dim.name in grown and size == 1 and axis[1] == index
        }
        if not followers:
            raise
        capture, ranges = attempt(followers)
        if not followers.keys() <= ranges.keys():
            capture, ranges = attempt({axis: followers[axis] for axis in followers.keys() & ranges})
    _verify(source, export, capture, ranges)
    return capture, ranges


def _input_sizes(capture: Capture) -> dict[Axis, Any]:
    return {
        (position, axis): size
        for position, node in enumerate(input_nodes(capture.program))
        for axis, size in enumerate(node.meta["val"].shape)
    }


def _spread(source: Source, capture: Capture, stated: Ranges) -> Ranges:
    """Gives each axis that export found equal to a stated one that one's range."""
    exprs = {axis: expression_of(size) for axis, size in _input_sizes(capture).items()}
    dims: dict[Any, Dim] = {}
    for axis, dim in stated.items():
        if isinstance(exprs[axis], int):
            raise UnsupportedError(
                f"axis {axis[1]} of '{source.names[axis[0]]}' cannot have the range {dim}: "
                f"the model fixes it at {exprs[axis]}"
            )
        first = dims.setdefault(exprs[axis], dim)
        if first.sizes() != dim.sizes():
            raise InputError(f"the model needs the axes {first} and {dim} to be equal")
    return {axis: dims[expr] for axis, expr in exprs.items() if expr in dims}


def _verify(source: Source, export: Export, capture: Capture, ranges: Ranges) -> None:
    if not ranges:
        return
    sizes = _input_sizes(capture)
    exprs = {axis: expression_of(size) for axis, size in sizes.items()}
    symbols = {exprs[axis]: dim for axis, dim in ranges.items()}
    fixed = {
        expr: source.tensors[position].shape[axis]
        for (position, axis), expr in exprs.items()
        if not isinstance(expr, int) and expr.is_Symbol and expr not in symbols
    }
    environment = sizes[next(iter(ranges))].node.shape_env
    doubtful = [{dim.name: 1} for dim in symbols.values() if dim.min == 1]
    for guard in {environment.replace(guard.expr).xreplace(fixed) for guard in environment.guards}:
        doubtful += _exceptions(guard, symbols)

    for point in _with_ends(doubtful, {dim.name: dim for dim in symbols.values()}):
        where = ", ".join(f"{name}={size}" for name, size in point.items())
        try:
            other = export(examples_at(source, ranges, point), ())
        except Error as error:
            raise type(error)(f"the ranges include {where}, where {error}") from error
        values = fixed | {symbol: point[dim.name] for symbol, dim in symbols.items()}
        difference = first_difference(capture, values, other)
        if difference is not None:
            owner, node = difference
            index = origin_of(node)
            place = f", first at {owner.origins[index].place}" if index >= 0 else ""
            raise UnsupportedError(
                f"the model does something else for {where} than for the rest of the range{place}"
                "\n  Either it branches on the size, or PyTorch's export has specialised an "
                "operator on it, as it does a slice that reaches past the end."
                "\n  Build a separate engine for that size."
            )


def _exceptions(guard: Any, symbols: Mapping[Any, Dim]) -> list[Point]:
    """The sizes, other than 1, at which the condition fails."""
    used = {
        symbol: symbols[symbol]
        for symbol in getattr(guard, "free_symbols", ())
        if symbol in symbols
    }
    if not used or len(used) != len(guard.free_symbols):
        return []  # It is settled, or is about a size that depends on data, which is refused later.
    dims = {dim.name: dim for dim in used.values()}
    code = compile(PythonPrinter().doprint(guard), "<condition>", "eval")
    per_axis = math.ceil(_MOST_POINTS ** (1 / len(dims)))
    failures = []
    for sizes in itertools.product(*(_sample(dim, per_axis) for dim in dims.values())):
        point = dict(zip(dims, sizes, strict=True))
        if not eval(
            code, SYMPY_INTERP, {symbol.name: point[dim.name] for symbol, dim in used.items()}
        ):
            failures.append(point)
        if len(failures) > _MOST_EXCEPTIONS:
            named = guard.xreplace({symbol: type(symbol)(dim.name) for symbol, dim in used.items()})
            raise UnsupportedError(
                f"the model, as it runs on the examples, needs {named}, which fails for "
                f"{failures[0]} and more of the range; narrow it, or give it a step"
            )
    return failures


def _sample(dim: Dim, count: int) -> list[int]:
    """All sizes above 1 if they are few; else both ends in full, and some between."""
    sizes = dim.sizes()[dim.min == 1 :]
    if len(sizes) <= count:
        return list(sizes)
    third = count // 3 + 1
    return sorted({*sizes[:third], *sizes[:: len(sizes) // third], *sizes[-third:]})


def _with_ends(points: list[Point], dims: Mapping[str, Dim]) -> Iterator[Point]:
    """Completes the points with the ends of the other ranges, in every combination."""
    complete = {
        sizes
        for point in points
        for sizes in itertools.product(
            *([point[name]] if name in point else [dim.min, dim.max] for name, dim in dims.items())
        )
    }
    return (dict(zip(dims, sizes, strict=True)) for sizes in sorted(complete))
