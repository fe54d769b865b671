"""Symbolic sizes as Python text over the variables n0, n1, ..., which is quick to evaluate."""

import functools
import math
import re
from collections.abc import Callable, Mapping
from typing import Any

from torch.fx.experimental.symbolic_shapes import SYMPY_INTERP
from torch.utils._sympy.printers import PythonPrinter

#: A size for each variable.
Values = Mapping[str, int]


class _Printer(PythonPrinter):
    def __init__(self, names: Mapping[Any, str]) -> None:
        super().__init__()
        self._names = names

    def _print_Symbol(self, expr: Any) -> str:
        return self._names[expr]

    def _print_Float(self, expr: Any) -> str:
        return repr(float(expr))

    def _print_Not(self, expr: Any) -> str:
        return f"(not ({self.doprint(expr.args[0])}))"

    def _print_Piecewise(self, expr: Any) -> str:
        pieces = [f"({self.doprint(a)}) if ({self.doprint(b)}) else " for a, b in expr.args]
        return f"({''.join(pieces)}math.nan)"


def formula_of(expr: Any, names: Mapping[Any, str]) -> str:
    """`names` has a variable or a number for each symbol."""
    return str(_Printer(names).doprint(expr))


def variables_in(formula: str) -> tuple[str, ...]:
    return tuple(sorted(set(re.findall(r"\bn\d+\b", formula))))


def is_same_number(a: Any, b: Any) -> bool:
    """PyTorch reorders the arithmetic of symbolic floats, which changes their last digit."""
    if isinstance(a, float) and isinstance(b, float):
        return math.isclose(a, b, rel_tol=1e-14)
    return bool(a == b)


@functools.lru_cache(maxsize=4096)
def function_of(formula: str, variables: tuple[str, ...]) -> Callable[..., Any]:
    """It gives None where the formula has no value."""
    scope = {**SYMPY_INTERP, "math": math, "same": is_same_number}
    exec(
        f"def function({', '.join(variables)}):\n"
        f"  try: return {formula}\n"
        "  except (ArithmeticError, ValueError): return None",
        scope,
    )
    function: Any = scope["function"]
    return function  # type: ignore[no-any-return]


def evaluate(formula: str, values: Values) -> Any:
    return function_of(formula, tuple(values))(*values.values())
