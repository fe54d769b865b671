"""PyTorch's symbolic sizes as ours."""

import contextlib
import functools
import operator
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch.export import ExportedProgram

from tensorkiln import _native
from tensorkiln._errors import InputError, UnsupportedError
from tensorkiln._native import Importer, Size, Type
from tensorkiln._shapes import Dim, Ranges
from tensorkiln._torch.nodes import all_nodes, input_nodes
from tensorkiln._torch.rounding import ROUNDINGS, as_integer_arithmetic
from tensorkiln._torch.source import Source

#: The limit of a size that depends on data, if nothing else limits it.
MOST = 2**28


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
        self,
        importer: Importer,
        source: Source,
        program: ExportedProgram,
        ranges: Ranges,
    ) -> None:
        inputs = input_nodes(program)
        self._nodes = list(all_nodes(program))
        self._importer = importer
        self._known: dict[Any, Size] = {}
        self._limits = program.range_constraints
        #: What export asserts of sizes, in the graphs that are being converted.
        self.conditions: list[Any] = []
        #: For each symbol that is an integer in a tensor, what makes the host read it as a size.
        self.readers: dict[Any, Callable[[Size], None]] = {}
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
        self._of_inputs: dict[Any, Dim | int] = dict(dims)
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
                    self._of_inputs.setdefault(expr, size)

    def size(self, size: int | torch.SymInt) -> Size:
        expr = expression_of(size)
        # Of two formulas that are asserted to be equal, one stands for both.
        for each in self.conditions if self.is_known(size) else ():
            is_alias = getattr(each, "rel_op", "") == "==" and each.rhs == expr
            if is_alias and not each.rhs.is_Atom and each.lhs.free_symbols <= self._known.keys():
                return self._translate(each.lhs)
        return self._translate(expr)

    def is_known(self, size: Any) -> bool:
        """Whether it needs nothing more to be read from a tensor."""
        symbols = _symbols(size)
        return symbols <= self._known.keys() or size.node.expr in self._known

    def new_symbols(self, size: int | torch.SymInt) -> list[Any]:
        if self.is_known(size):
            return []
        return [
            each for each in _symbols(size) if each not in self._known and each not in self.readers
        ]

    def define(self, expr: Any, size: Size) -> None:
        self._known.setdefault(expr, size)

    def asserted_equal(self, expr: Any) -> Size | None:
        """What this size must equal, in known ones. The last part of a known sum is the rest."""
        for sides in (each.args for each in self.conditions if getattr(each, "rel_op", "") == "=="):
            for one, other in (sides, sides[::-1]):
                solution = other - (one - expr)
                if expr in one.free_symbols and solution.free_symbols <= self._known.keys():
                    return self._translate(solution)
        return None

    def declare(self, expr: Any, most: Size | None = None, is_size: bool = True) -> Size:
        """Names a size that something is about to find, unless it must equal a known one."""
        if (equal := self.asserted_equal(expr)) is not None:
            return self._known.setdefault(expr, equal)
        limits = self._limits.get(expr)
        low, high = (-MOST, MOST) if limits is None else (limits.lower, limits.upper)
        high = int(min(high, MOST if most is None else _native.size_bounds(most)[1]))
        low = int(max(low, 0 if is_size else -MOST))
        opt = max(low, min(high, 1 if most is None else _native.size_opt(most)))
        shift = min(low, 0)  # A symbol is never negative.
        symbol = _native.unknown_size(self._importer, low - shift, high - shift, opt - shift)
        self._known[expr] = symbol + Size(shift)
        return self._known[expr]

    def assume(self, condition: Any, origin: int) -> None:
        """Has the engine check what export asserts of sizes that depend on data."""
        for part in condition.args if type(condition).__name__ == "And" else [condition]:
            symbols = part.free_symbols
            of_data = any(symbol.name.startswith("u") for symbol in symbols)
            if of_data and symbols <= self._known.keys():
                text = f"{part}, where {', '.join(sorted(map(str, symbols)))} depends on data"
                with contextlib.suppress(UnsupportedError):
                    _native.assume(self._importer, origin, self._margin(part), text)

    def _margin(self, condition: Any) -> Size:
        """A size that is negative just where the condition fails."""
        kind = type(condition).__name__
        if kind in ("And", "Or"):
            join = Size.min if kind == "And" else Size.max
            return functools.reduce(join, map(self._margin, condition.args))
        if kind == "Not":
            return Size(-1) - self._margin(condition.args[0])
        if not condition.is_Relational:
            raise UnsupportedError(f"the condition {condition} is not about integers")
        excess = self._translate(condition.lhs) - self._translate(condition.rhs)
        lack = Size(0) - excess
        return {
            "==": excess.min(lack),
            "!=": excess.max(lack) - Size(1),
            ">=": excess,
            ">": excess - Size(1),
            "<=": lack,
            "<": lack - Size(1),
        }[condition.rel_op]

    @contextlib.contextmanager
    def scope(self) -> Iterator[None]:
        """What a branch or a loop finds inside is not known after it."""
        outer = dict(self._known), dict(self.readers), list(self.conditions)
        try:
            yield
        finally:
            self._known, self.readers, self.conditions = outer

    def type(self, tensor: object) -> Type:
        if not isinstance(tensor, torch.Tensor):
            raise UnsupportedError("it gives something other than tensors")
        if tensor.layout != torch.strided:
            raise UnsupportedError(f"a tensor of layout {tensor.layout} is not supported")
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
        if expr in self.readers:
            self.readers[expr](size := self.declare(expr, is_size=False))
            return size
        if expr.is_Symbol:
            raise UnsupportedError("a size or a number depends on a tensor's values")
        kind = type(expr).__name__
        if kind in _FUNCTIONS:
            return functools.reduce(_FUNCTIONS[kind], map(self._translate, expr.args))
        if kind == "Piecewise" and expr.args[-1].cond.is_Atom:
            size = self._translate(expr.args[-1].expr)
            for piece, condition in expr.args[-2::-1]:
                holds = (self._margin(condition) + Size(1)).max(Size(0)).min(Size(1))
                size = size + holds * (self._translate(piece) - size)
            return size
        if kind in ("Pow", "PowByNatural") and expr.args[1].is_Integer and expr.args[1] > 0:
            return functools.reduce(
                operator.mul, [self._translate(expr.args[0])] * int(expr.args[1])
            )
        if kind in ROUNDINGS:
            exact = as_integer_arithmetic(expr, self._of_inputs, self._nodes)
            return self._known.setdefault(expr, self._translate(exact))
        raise UnsupportedError(f"a size is computed with {kind}, which is not integer arithmetic")


def _symbols(size: Any) -> set[Any]:
    is_symbolic = isinstance(size, torch.SymInt | torch.SymFloat | torch.SymBool)
    return set(size.node.expr.free_symbols) if is_symbolic else set()


def _declare(importer: Importer, dim: Dim, example: int) -> Size:
    # The symbol counts steps, so that what divides the step is known to divide the size.
    name = dim.name if dim.step == 1 else f"{dim.name}_steps"
    low, high, opt = (size // dim.step for size in (dim.min, dim.max, dim.opt or example))
    return importer.add_symbol(name, low, high, opt) * Size(dim.step) + Size(dim.min % dim.step)
