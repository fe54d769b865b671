"""PyTorch's symbolic sizes as ours."""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.fx import Node

from tensorkiln._errors import InputError, UnsupportedError
from tensorkiln._native import Importer, Size, Type
from tensorkiln._shapes import Dim, Ranges
from tensorkiln._torch.source import Source


def _modulo(a: Size, b: Size) -> Size:
    return a - a // b * b


# By the name of the expression's class.
_FUNCTIONS: dict[str, Callable[[Size, Size], Size]] = {
    "Add": operator.add,
    "Mul": operator.mul,
    "FloorDiv": operator.floordiv,
    "CleanDiv": operator.floordiv,
    "Mod": _modulo,
    "PythonMod": _modulo,
    "Min": Size.min,
    "Max": Size.max,
}


def expression_of(size: int | torch.SymInt) -> Any:
    """A sympy expression, or an int if the size is fixed."""
    if not isinstance(size, torch.SymInt):
        return size
    expr = size.node.expr
    return int(expr) if expr.is_Integer else expr


class Sizes:
    """An input's axis has a range, follows from one, or else has the example's size."""

    def __init__(
        self, importer: Importer, source: Source, inputs: Sequence[Node], ranges: Ranges
    ) -> None:
        self._known: dict[Any, Size] = {}
        declared: dict[str, Size] = {}
        dims: dict[Any, Dim] = {}
        for (position, axis), dim in ranges.items():
            expr = expression_of(inputs[position].meta["val"].shape[axis])
            first = dims.setdefault(expr, dim)
            if first.sizes() != dim.sizes():
                raise InputError(f"the model needs the axes {first} and {dim} to be equal")
            if not expr.is_Symbol:
                raise UnsupportedError(
                    f"axis {axis} of '{source.names[position]}' follows from other axes; "
                    f"it cannot have a range of its own, {dim}"
                )
            if first.name not in declared:
                declared[first.name] = _declare(
                    importer, first, source.tensors[position].shape[axis]
                )
            self._known[expr] = declared[first.name]
        for node, name, example in zip(inputs, source.names, source.tensors, strict=True):
            fake = node.meta["val"]
            exprs = [expression_of(size) for size in fake.shape]
            fixed_sizes_agree = all(
                expr == size
                for expr, size in zip(exprs, example.shape, strict=False)
                if isinstance(expr, int)
            )
            if (fake.dtype, fake.ndim) != (example.dtype, example.ndim) or not fixed_sizes_agree:
                raise InputError(
                    f"'{name}' was exported as {fake.dtype}{exprs}; "
                    f"got the example {example.dtype}{list(example.shape)}"
                )
            for expr, size in zip(exprs, example.shape, strict=True):
                if not isinstance(expr, int) and expr.is_Symbol:
                    self._known.setdefault(expr, Size(size))

    def size(self, size: int | torch.SymInt) -> Size:
        return self._translate(expression_of(size))

    def type(self, tensor: object) -> Type:
        if not isinstance(tensor, torch.Tensor):
            raise UnsupportedError("it gives something other than tensors")
        return Type(
            str(tensor.dtype).removeprefix("torch."), [self.size(size) for size in tensor.shape]
        )

    def _translate(self, expr: Any) -> Size:
        if isinstance(expr, int) or expr.is_Integer:
            if not -(2**63) <= expr < 2**63:
                raise UnsupportedError(f"the integer {expr} does not fit 64 bits")
            return Size(int(expr))
        if expr in self._known:
            return self._known[expr]
        if expr.is_Symbol:
            raise UnsupportedError("a size or a number depends on a tensor's values")
        kind = type(expr).__name__
        if kind in _FUNCTIONS:
            return functools.reduce(_FUNCTIONS[kind], map(self._translate, expr.args))
        if kind in ("Pow", "PowByNatural") and expr.args[1].is_Integer and expr.args[1] > 0:
            return functools.reduce(
                operator.mul, [self._translate(expr.args[0])] * int(expr.args[1])
            )
        raise UnsupportedError(f"the size {expr} is not integer arithmetic")


def _declare(importer: Importer, dim: Dim, example: int) -> Size:
    # The symbol counts steps, so that what divides the step is known to divide the size.
    name = dim.name if dim.step == 1 else f"{dim.name}_steps"
    low, high, opt = (size // dim.step for size in (dim.min, dim.max, dim.opt or example))
    return importer.add_symbol(name, low, high, opt) * Size(dim.step) + Size(dim.min % dim.step)
