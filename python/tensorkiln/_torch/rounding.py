"""Sizes that are rounded from floats, as in `math.ceil(n / 8)` and with `scale_factor=0.5`.

An engine's sizes are integer arithmetic. So the float is read as a fraction, and the result is held
against the model's own arithmetic at every size: `int(90 * 0.7)` is 62, not 63.
"""

import itertools
import math
from collections.abc import Callable, Iterable, Mapping
from fractions import Fraction
from typing import Any

import sympy
import torch
from torch.fx import Node
from torch.utils._sympy.functions import FloorDiv, Max

from tensorkiln._errors import UnsupportedError
from tensorkiln._shapes import Dim
from tensorkiln._torch.formulas import formula_of, function_of, variables_in
from tensorkiln._torch.nodes import value_of

ROUNDINGS = ("TruncToInt", "FloorToInt", "CeilToInt", "RoundToInt")

_MOST_POINTS = 2_000_000
_GREATEST_DENOMINATOR = 10_000
_WAY_OUT = "; compute it from integers with //, and give interpolate a size"


def as_integer_arithmetic(expr: Any, known: Mapping[Any, Dim | int], nodes: Iterable[Node]) -> Any:
    """`known` has the range or the size of each symbol of the inputs; `nodes` are the program's."""
    if not expr.free_symbols <= known.keys():
        raise UnsupportedError(f"a size is rounded from a float that depends on data{_WAY_OUT}")
    exact = _without_floats(expr)
    dims = list(dict.fromkeys(each for each in known.values() if isinstance(each, Dim)))
    names = {
        symbol: f"n{dims.index(each)}" if isinstance(each, Dim) else str(each)
        for symbol, each in known.items()
    }
    ours = formula_of(exact, names)
    variables = variables_in(formula_of(expr, names))
    used = [dims[int(variable[1:])] for variable in variables]
    if math.prod(len(dim.sizes()) for dim in used) > _MOST_POINTS:
        raise UnsupportedError(
            f"a size is rounded from a float, and {', '.join(map(str, used))} has too many sizes "
            f"to check integer arithmetic against it{_WAY_OUT}"
        )
    # The expression has its floats multiplied out, so the nodes that led to it are run too.
    theirs = [function_of(formula_of(expr, names), variables)] + [
        _replay(node, names, variables) for node in nodes if _rounds_to(node, expr)
    ]
    function = function_of(ours, variables)
    for sizes in itertools.product(*(dim.sizes() for dim in used)):
        if any(each(*sizes) != function(*sizes) for each in theirs):
            where = ", ".join(f"{dim.name}={size}" for dim, size in zip(used, sizes, strict=True))
            raise UnsupportedError(
                f"a size is rounded from a float, whose own rounding error changes it for {where}"
                + _WAY_OUT
            )
    return exact


def _without_floats(expr: Any) -> Any:
    top, bottom = _fraction(expr.args[0])
    kind = type(expr).__name__
    if kind == "FloorToInt":
        return FloorDiv(top, bottom)
    if kind == "CeilToInt":
        return FloorDiv(top + bottom - 1, bottom)
    if kind == "TruncToInt":
        above = Max(top, sympy.Integer(0))  # type: ignore[no-untyped-call]
        return FloorDiv(above, bottom) - FloorDiv(above - top, bottom)
    # A half goes to the even neighbour.
    below = FloorDiv(top, bottom)
    return FloorDiv(2 * top + bottom - 1 + below - 2 * FloorDiv(below, 2), 2 * bottom)


def _fraction(expr: Any) -> tuple[Any, Any]:
    """The numerator and the denominator."""
    kind, one = type(expr).__name__, sympy.Integer(1)
    if expr.is_Number and expr.is_finite:
        near = Fraction(float(expr)).limit_denominator(_GREATEST_DENOMINATOR)
        return sympy.Integer(near.numerator), sympy.Integer(near.denominator)
    if kind == "ToFloat":
        return _fraction(expr.args[0])
    if expr.is_integer:
        return expr, one
    if kind not in ("Add", "Mul", "IntTrueDiv", "FloatTrueDiv"):
        raise UnsupportedError(f"a size is rounded from a float that is no fraction{_WAY_OUT}")
    (top, bottom), *others = map(_fraction, expr.args)
    for a, b in others:
        if kind == "Add":
            top, bottom = top * b + a * bottom, bottom * b
        else:
            top, bottom = (top * a, bottom * b) if kind == "Mul" else (top * b, bottom * a)
    return top, bottom


def _rounds_to(node: Node, expr: Any) -> bool:
    value = value_of(node)
    operands = map(value_of, node.all_input_nodes)
    return (
        isinstance(value, torch.SymInt)
        and value.node.expr == expr
        and any(isinstance(each, torch.SymFloat) for each in operands)
    )


def _replay(node: Node, names: Mapping[Any, str], variables: tuple[str, ...]) -> Callable[..., Any]:
    def operand(argument: Any) -> Callable[..., Any]:
        value = value_of(argument)
        if isinstance(value, torch.SymFloat) and argument.op == "call_function":
            return _replay(argument, names, variables)
        if isinstance(value, torch.SymInt | torch.SymFloat):
            return function_of(formula_of(value.node.expr, names), variables)
        return lambda *sizes: value

    function: Any = node.target
    operands = list(map(operand, node.args))
    return lambda *sizes: function(*(each(*sizes) for each in operands))
