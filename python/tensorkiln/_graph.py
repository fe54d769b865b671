"""What a converter builds with."""

import operator
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from tensorkiln import _native
from tensorkiln._errors import Decline, InputError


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


class Value:
    """A tensor in the graph, which has no elements yet.

    Attributes:
        dtype: NumPy's name for the type. Half types are computed in "float32", and show as that.
        shape: For each axis an int, or a symbolic size if it varies.
    """

    def __init__(self, graph: "Graph", value: _native.Value) -> None:
        self._graph = graph
        self._native = graph._builder.widen(value)
        self.dtype = graph._builder.dtype(self._native)
        self.shape = tuple(map(size_from, graph._builder.shape(self._native)))

    def __bool__(self) -> bool:
        raise Decline("it branches on a tensor's values")

    def __repr__(self) -> str:
        return f"<tensorkiln.Value {self.dtype}{list(self.shape)}>"


Operand: TypeAlias = Value | Size | float
Axes: TypeAlias = int | Sequence[int]


def _elementwise(name: str, count: int) -> Callable[..., Value]:
    def method(self: "Graph", *operands: Operand) -> Value:
        if len(operands) != count:
            raise InputError(
                f"{name} takes {count} operand{'s' * (count > 1)}; got {len(operands)}"
            )
        return Value(self, self._builder.apply(name, self._alike(operands)))

    return method


def _unary(*names: str) -> list[Callable[..., Value]]:
    return [_elementwise(name, 1) for name in names]


def _binary(*names: str) -> list[Callable[..., Value]]:
    return [_elementwise(name, 2) for name in names]


def _reduction(kind: str) -> Callable[..., Value]:
    def method(self: "Graph", x: Value, axes: Axes | None = None, keepdims: bool = False) -> Value:
        return Value(self, self._builder.reduce(kind, self._own(x), _axes(x, axes), keepdims))

    return method


def _axes(x: Value, axes: Axes | None) -> list[int]:
    return [axes] if isinstance(axes, int) else list(range(len(x.shape)) if axes is None else axes)


def _dtype_name(dtype: Any) -> str:
    is_numpy = isinstance(dtype, type | np.dtype)
    return np.dtype(dtype).name if is_numpy else str(dtype).removeprefix("torch.")


class Graph:
    """Adds operators to the model. It and its values serve one call of one converter.

    The tensor operands of an operator have one type, and broadcast by NumPy's rule.
    """

    def __init__(self, importer: _native.Importer, builder: _native.Builder) -> None:
        self._importer = importer  # It owns the builder.
        self._open_builder: _native.Builder | None = builder

    @property
    def _builder(self) -> _native.Builder:
        if self._open_builder is None:
            raise InputError("a graph cannot be used after its converter has returned")
        return self._open_builder

    def _close(self) -> None:
        self._open_builder = None

    neg, abs, floor, ceil, round, trunc = _unary("neg", "abs", "floor", "ceil", "round", "trunc")
    sqrt, exp, expm1, log, log1p, erf = _unary("sqrt", "exp", "expm1", "log", "log1p", "erf")
    sin, cos, tan, asin, acos, atan = _unary("sin", "cos", "tan", "asin", "acos", "atan")
    sinh, cosh, tanh, asinh, acosh, atanh = _unary(
        "sinh", "cosh", "tanh", "asinh", "acosh", "atanh"
    )
    sigmoid, erfc, lgamma, bit_not = _unary("sigmoid", "erfc", "lgamma", "bit_not")
    shift_left, shift_right = _binary("shift_left", "shift_right")
    add, sub, mul, div, rem, pow, atan2 = _binary("add", "sub", "mul", "div", "rem", "pow", "atan2")
    min, max, bit_and, bit_or, bit_xor = _binary("min", "max", "bit_and", "bit_or", "bit_xor")
    equal, less, less_equal = _binary("equal", "less", "less_equal")
    reduce_sum, reduce_mean, reduce_product = map(_reduction, ("sum", "mean", "product"))
    reduce_min, reduce_max = map(_reduction, ("min", "max"))

    def constant(self, data: Any, dtype: Any = None) -> Value:
        """A number, a list, an array or a tensor. Python's floats are float32 by default."""
        builder = self._builder  # Refuses a graph that is closed.
        if hasattr(data, "detach"):
            data = data.detach().cpu()
            data = (data.float() if _dtype_name(data.dtype) == "bfloat16" else data).numpy()
        array = np.array(data, order="C")
        if dtype is None and array.dtype == np.float64 and not hasattr(data, "dtype"):
            dtype = "float32"
        value = Value(self, builder.widen(self._importer.add_constant("", array)))
        return value if dtype is None else self.cast(value, dtype)

    def cast(self, x: Value, dtype: Any) -> Value:
        return Value(self, self._builder.cast(self._own(x), _dtype_name(dtype)))

    def select(self, condition: Value, chosen: Operand, otherwise: Operand) -> Value:
        operands = [self._own(condition), *self._alike([chosen, otherwise])]
        return Value(self, self._builder.apply("select", operands))

    def reshape(self, x: Value, shape: Sequence[int | Size]) -> Value:
        """One size may be -1."""
        sizes = list(map(native_size, shape))
        free = [axis for axis, size in enumerate(shape) if isinstance(size, int) and size < 0]
        if len(free) > 1 or any(shape[axis] != -1 for axis in free):
            raise InputError(f"a shape may have one -1 and no other negative size; got {shape}")
        for axis in free:
            known = [*shape[:axis], *shape[axis + 1 :]]
            sizes[axis] = _product(x.shape) // _product(known)
        return Value(self, self._builder.reshape(self._own(x), sizes))

    def transpose(self, x: Value, axes: Sequence[int]) -> Value:
        return Value(self, self._builder.transpose(self._own(x), list(axes)))

    def slice(
        self, x: Value, axis: int, start: int | Size, count: int | Size, step: int = 1
    ) -> Value:
        first, length = native_size(start), native_size(count)
        return Value(self, self._builder.slice(self._own(x), axis, first, length, step))

    def broadcast(self, x: Value, shape: Sequence[int | Size]) -> Value:
        return Value(self, self._builder.broadcast(self._own(x), list(map(native_size, shape))))

    def concat(self, pieces: Sequence[Value], axis: int) -> Value:
        return Value(self, self._builder.concat(self._alike(pieces), axis))

    def gather(self, x: Value, indices: Value, axis: int) -> Value:
        """NumPy's `take_along_axis`, with int64 indices."""
        return Value(self, self._builder.gather(self._own(x), self._own(indices), axis))

    def attention(
        self, query: Value, key: Value, value: Value, scale: float, mask: Value | None = None
    ) -> Value:
        """`softmax(scale * Q K' + mask) V`, all [B, H, ., .]. A boolean mask picks the keys."""
        operands = [query, key, value] if mask is None else [query, key, value, mask]
        return Value(self, self._builder.attention(list(map(self._own, operands)), scale))

    def matmul(self, a: Value, b: Value) -> Value:
        operands = self._own(a), self._own(b)
        if not a.shape or not b.shape:
            raise InputError(f"matmul needs operands with at least one axis; got {a} and {b}")
        return Value(self, self._builder.matmul(*operands))

    def softmax(self, x: Value, axis: int) -> Value:
        return Value(self, self._builder.softmax(self._own(x), axis))

    def log_softmax(self, x: Value, axis: int) -> Value:
        return Value(self, self._builder.log_softmax(self._own(x), axis))

    def standardize(self, x: Value, axes: Axes, epsilon: float = 1e-5) -> Value:
        """Gives `x` a mean of 0 and a variance of 1 over the axes."""
        return Value(self, self._builder.standardize(self._own(x), _axes(x, axes), epsilon))

    def conv(
        self,
        x: Value,
        weight: Value,
        stride: Axes = 1,
        padding: Axes = 0,
        dilation: Axes = 1,
        groups: int = 1,
    ) -> Value:
        """Convolves [N, C, ...] with weights [K, C / groups, ...]."""
        size = list(map(operator.index, weight.shape[2:]))
        window = _window(x, size, stride, dilation, padding)
        return Value(self, self._builder.conv(self._own(x), self._own(weight), *window, groups))

    def pool(
        self,
        kind: str,
        x: Value,
        size: Axes,
        stride: Axes | None = None,
        padding: Axes = 0,
        dilation: Axes = 1,
    ) -> Value:
        """`kind` is "max", "sum", "mean", or "padded_mean", which counts the padding."""
        window = _window(x, size, size if stride is None else stride, dilation, padding)
        return Value(self, self._builder.pool(kind, self._own(x), *window))

    def _own(self, x: object) -> _native.Value:
        if not isinstance(x, Value) or x._graph is not self:
            raise InputError(f"expected a value from this call of the converter; got {x!r}")
        return x._native

    def _alike(self, operands: Sequence[Operand]) -> list[_native.Value]:
        """Numbers and sizes take the type of the values."""
        dtype = next((each.dtype for each in operands if isinstance(each, Value)), "float32")

        def convert(operand: Operand) -> _native.Value:
            if isinstance(operand, Size):
                return self._builder.cast(self._builder.size_value(operand._native), dtype)
            if isinstance(operand, float) and "float" not in dtype and not operand.is_integer():
                raise InputError(f"{operand} is no {dtype}; cast the other operand first")
            is_number = isinstance(operand, int | float | np.generic)
            return self._own(self.constant(operand, dtype) if is_number else operand)

        return list(map(convert, operands))


def _product(sizes: Sequence[int | Size]) -> _native.Size:
    result = _native.Size(1)
    for size in sizes:
        result *= native_size(size)
    return result


def _window(
    x: Value, size: Axes, stride: Axes, dilation: Axes, padding: Axes
) -> tuple[list[int], list[int], list[int], list[int]]:
    def per_axis(numbers: Axes) -> list[int]:
        return [numbers] * (len(x.shape) - 2) if isinstance(numbers, int) else list(numbers)

    return per_axis(size), per_axis(stride), per_axis(dilation), per_axis(padding)
