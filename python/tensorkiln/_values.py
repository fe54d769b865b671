"""What a converter computes with: tensors that have no elements yet, and their sizes."""

import dataclasses
import operator
from collections.abc import Callable
from typing import Any

from tensorkiln import _native
from tensorkiln._errors import Decline


def native_size(size: "int | Size") -> _native.Size:
    return size._native if isinstance(size, Size) else _native.Size(operator.index(size))


def size_from(size: _native.Size) -> "int | Size":
    low, high = _native.size_bounds(size)
    return low if low == high else Size(size)


def _arithmetic(function: Any, reflected: bool = False) -> Callable[[Any, Any], "int | Size"]:
    def method(self: Any, other: Any) -> "int | Size":
        operands = [native_size(self), native_size(other)]
        return size_from(function(*(operands[::-1] if reflected else operands)))

    return method


def _comparison(function: Any) -> Callable[[Any, Any], bool]:
    def method(self: Any, other: Any) -> bool:
        low, high = _native.size_bounds(self._native - native_size(other))
        answers = {bool(function(each, 0)) for each in (low, high, min(max(0, low), high))}
        if len(answers) > 1:
            raise Decline(f"it compares {self} with {other}, and the answer varies over the range")
        return answers.pop()

    return method


class Size:
    """A size that varies over a range. It has integer arithmetic, but no one value."""

    def __init__(self, size: _native.Size) -> None:
        self._native = size

    __add__ = __radd__ = _arithmetic(operator.add)
    __mul__ = __rmul__ = _arithmetic(operator.mul)
    __sub__, __rsub__ = _arithmetic(operator.sub), _arithmetic(operator.sub, True)
    __floordiv__ = _arithmetic(operator.floordiv)
    __rfloordiv__ = _arithmetic(operator.floordiv, True)
    __mod__ = _arithmetic(lambda a, b: a - a // b * b)
    __eq__, __ne__ = _comparison(operator.eq), _comparison(operator.ne)
    __lt__, __le__ = _comparison(operator.lt), _comparison(operator.le)
    __gt__, __ge__ = _comparison(operator.gt), _comparison(operator.ge)

    def __bool__(self) -> bool:
        return self != 0

    def __index__(self) -> int:
        raise Decline(f"it needs one value for the size {self}, which varies")

    def __repr__(self) -> str:
        return _native.size_text(self._native)


@dataclasses.dataclass(eq=False)
class Scope:
    """One call of a converter, or of a block in it. Its values end with it."""

    builder: _native.Builder


class Value:
    """A tensor in the graph, which has no elements yet.

    Attributes:
        dtype: NumPy's name for the type. Half types are computed in "float32", and show as that.
        shape: For each axis an int, or a symbolic size if it varies.
    """

    def __init__(self, scope: Scope, value: _native.Value) -> None:
        self._scope = scope
        self._native = scope.builder.widen(value)
        self.dtype: str = scope.builder.call("dtype", [self._native])
        self.shape: tuple[int | Size, ...] = tuple(
            size if isinstance(size, int) else size_from(size)
            for size in scope.builder.call("shape", [self._native])
        )

    def __bool__(self) -> bool:
        raise Decline("it branches on a tensor's values; `graph.branch` can")

    def __repr__(self) -> str:
        return f"<tensorkiln.Value {self.dtype}{list(self.shape)}>"
