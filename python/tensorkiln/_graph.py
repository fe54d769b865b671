"""What a converter builds with. The methods' logic is in src/frontends/common/graph_methods.cpp."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from tensorkiln import _native
from tensorkiln._errors import InputError
from tensorkiln._values import Scope, Size, Value, size_from

Operand: TypeAlias = Value | Size | float
Axes: TypeAlias = int | Sequence[int]
Sizes: TypeAlias = Sequence[int | Size]
Block: TypeAlias = Callable[..., Value | Sequence[Value]]


def _elementwise(*names: str) -> list[Callable[..., Value]]:
    def method_for(name: str) -> Callable[..., Value]:
        return lambda self, *operands: self._one(name, *operands)

    return list(map(method_for, names))


def _reduction(kind: str) -> Callable[..., Value]:
    def method(self: "Graph", x: Value, axes: Axes | None = None, keepdims: bool = False) -> Value:
        return self._one("reduce", kind, x, axes, keepdims)

    return method


def _dtype_name(dtype: Any) -> str:
    is_numpy = isinstance(dtype, type | np.dtype)
    return np.dtype(dtype).name if is_numpy else str(dtype).removeprefix("torch.")


class Graph:
    """Adds operators to the model. It and its values serve one call of one converter.

    The tensor operands of an operator have one type, and broadcast by NumPy's rule.
    """

    def __init__(self, builder: _native.Builder) -> None:
        self._scopes = [Scope(builder)]

    neg, abs, floor, ceil, round = _elementwise("neg", "abs", "floor", "ceil", "round")
    trunc, sqrt, exp, expm1, log = _elementwise("trunc", "sqrt", "exp", "expm1", "log")
    log1p, erf, erfc, lgamma, sigmoid = _elementwise("log1p", "erf", "erfc", "lgamma", "sigmoid")
    sin, cos, tan, sinh, cosh, tanh = _elementwise("sin", "cos", "tan", "sinh", "cosh", "tanh")
    asin, acos, atan, atan2 = _elementwise("asin", "acos", "atan", "atan2")
    asinh, acosh, atanh = _elementwise("asinh", "acosh", "atanh")
    add, sub, mul, div, rem, pow = _elementwise("add", "sub", "mul", "div", "rem", "pow")
    min, max, equal, less, less_equal = _elementwise("min", "max", "equal", "less", "less_equal")
    bit_not, bit_and, bit_or, bit_xor = _elementwise("bit_not", "bit_and", "bit_or", "bit_xor")
    shift_left, shift_right = _elementwise("shift_left", "shift_right")
    reduce_sum, reduce_mean, reduce_product = map(_reduction, ("sum", "mean", "product"))
    reduce_min, reduce_max = map(_reduction, ("min", "max"))

    def constant(self, data: Any, dtype: Any = None) -> Value:
        """A number, a size, a list, an array or a tensor. Python's floats default to float32."""
        if hasattr(data, "detach"):
            data = data.detach().cpu()
            data = (data.float() if _dtype_name(data.dtype) == "bfloat16" else data).numpy()
        array: Any = data if isinstance(data, Size) else np.array(data, order="C")
        if dtype is None and not isinstance(data, Size) and not hasattr(data, "dtype"):
            dtype = "float32" if array.dtype == np.float64 else None
        return self._one("constant", array, None if dtype is None else _dtype_name(dtype))

    def iota(self, count: int | Size, first: int | Size = 0, step: int | Size = 1) -> Value:
        """`first`, `first + step`, ... as int64."""
        return self._one("iota", count, first, step)

    def cast(self, x: Value, dtype: Any) -> Value:
        return self._one("cast", x, _dtype_name(dtype))

    def select(self, condition: Value, chosen: Operand, otherwise: Operand) -> Value:
        return self._one("select", condition, chosen, otherwise)

    def running_sum(self, x: Value, axis: int) -> Value:
        return self._one("running", "sum", x, axis)

    def running_product(self, x: Value, axis: int) -> Value:
        return self._one("running", "product", x, axis)

    def sort(self, x: Value, axis: int, descending: bool = False) -> tuple[Value, ...]:
        """The sorted elements, and their places. Equal ones keep their order."""
        return self._several("sort", x, axis, descending)

    def softmax(self, x: Value, axis: int) -> Value:
        return self._one("softmax", x, axis)

    def log_softmax(self, x: Value, axis: int) -> Value:
        return self._one("log_softmax", x, axis)

    def standardize(self, x: Value, axes: Axes, epsilon: float = 1e-5) -> Value:
        """Gives `x` a mean of 0 and a variance of 1 over the axes."""
        return self._one("standardize", x, axes, epsilon)

    def reshape(self, x: Value, shape: Sizes) -> Value:
        """One size may be -1."""
        return self._one("reshape", x, shape)

    def transpose(self, x: Value, axes: Sequence[int]) -> Value:
        return self._one("transpose", x, axes)

    def slice(
        self, x: Value, axis: int, start: int | Size, count: int | Size, step: int = 1
    ) -> Value:
        return self._one("slice", x, axis, start, count, step)

    def broadcast(self, x: Value, shape: Sizes) -> Value:
        return self._one("broadcast", x, shape)

    def concat(self, pieces: Sequence[Value], axis: int) -> Value:
        return self._one("concat", pieces, axis)

    def flip(self, x: Value, axes: Axes) -> Value:
        return self._one("flip", x, axes)

    def pad(
        self, x: Value, before: Sizes, after: Sizes, mode: str = "constant", fill: float = 0
    ) -> Value:
        """The amounts are by axis. The other modes are "reflect", "replicate" and "circular"."""
        return self._one("pad", x, before, after, mode, fill)

    def gather(self, x: Value, indices: Value, axis: int) -> Value:
        """NumPy's `take_along_axis`."""
        return self._one("gather", x, indices, axis)

    def take(self, x: Value, indices: Value, axis: int) -> Value:
        """NumPy's `take`."""
        return self._one("take", x, indices, axis)

    def scatter(
        self, x: Value, indices: Value, updates: Operand, axis: int, update: str = "replace"
    ) -> Value:
        """`x`, updated where `gather` would read it; also by "add", "mul", "min" or "max"."""
        return self._one("scatter", x, indices, updates, axis, update)

    def resample(
        self,
        x: Value,
        sizes: Sizes,
        mode: str = "nearest",
        align_corners: bool = False,
        antialias: bool = False,
    ) -> Value:
        """Resizes the last axes. The other modes are "nearest_exact", "linear" and "cubic"."""
        return self._one("resample", x, sizes, mode, align_corners, antialias)

    def grid_sample(
        self,
        x: Value,
        grid: Value,
        mode: str = "linear",
        outside: str = "zeros",
        align_corners: bool = False,
    ) -> Value:
        """As PyTorch's. `outside` may also be "border" or "reflection"."""
        return self._one("grid_sample", x, grid, mode, outside, align_corners)

    def roi_align(
        self,
        x: Value,
        boxes: Value,
        images: Value,
        size: int | Sizes,
        scale: float = 1,
        sampling_ratio: int = 0,
        aligned: bool = False,
    ) -> Value:
        """As torchvision's, for `boxes` [K, 4] that lie in the `images` [K] of `x`."""
        return self._one("roi_align", x, boxes, images, size, scale, sampling_ratio, aligned)

    def nonzero(self, x: Value) -> Value:
        """NumPy's `flatnonzero`. Its size depends on data."""
        return self._one("nonzero", x)

    def non_max_suppression(self, boxes: Value, scores: Value, overlap: Operand) -> Value:
        """The places of the boxes that are kept, best first. Its size depends on data."""
        return self._one("non_max_suppression", boxes, scores, overlap)

    def dft(self, x: Value, axis: int, inverse: bool = False) -> Value:
        """Not normalised. The last axis holds real and imaginary parts, or only the real ones."""
        return self._one("dft", x, axis, inverse)

    def matmul(self, a: Value, b: Value) -> Value:
        return self._one("matmul", a, b)

    def einsum(self, equation: str, operands: Sequence[Value]) -> Value:
        return self._one("einsum", equation, operands)

    def attention(
        self, query: Value, key: Value, value: Value, scale: float, mask: Value | None = None
    ) -> Value:
        """`softmax(scale * Q K' + mask) V`, all [B, H, ., .]. A boolean mask picks the keys."""
        return self._one("attention", query, key, value, scale, mask)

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
        return self._one("conv", x, weight, stride, padding, dilation, groups)

    def conv_transpose(
        self,
        x: Value,
        weight: Value,
        stride: Axes = 1,
        padding: Axes = 0,
        dilation: Axes = 1,
        groups: int = 1,
        output_padding: Axes = 0,
    ) -> Value:
        """For [N, C, ...] and weights [C, K / groups, ...]."""
        window = stride, padding, dilation
        return self._one("conv_transpose", x, weight, *window, groups, output_padding)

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
        return self._one("pool", kind, x, size, stride, padding, dilation)

    def branch(self, condition: Value, then: Block, otherwise: Block) -> tuple[Value, ...]:
        """The results of `then()` if the condition's one element holds, else of `otherwise()`."""
        return self._several("branch", condition, then, otherwise)

    def scan(
        self,
        step: Block,
        carried: Sequence[Value],
        sliced: Sequence[Value],
        trips: int | Size | None = None,
        reverse: bool = False,
    ) -> tuple[Value, ...]:
        """Runs `step(*carried, *slices)` for each place along axis 0 of `sliced`, or `trips` times.

        `step` gives the next carried values, and then any values to stack along a new axis 0. The
        results are the last carried values and the stacks.
        """
        return self._several("scan", step, carried, sliced, trips, reverse)

    def repeat_while(self, step: Block, carried: Sequence[Value]) -> tuple[Value, ...]:
        """As `scan`, while the first carried value, a boolean with no axes, holds."""
        return self._several("repeat_while", step, carried)

    def custom(
        self,
        name: str,
        inputs: Sequence[Operand],
        attributes: Mapping[str, Any] | None,
        outputs: Sequence[Value | tuple[Any, Sizes]],
        *,
        input_dtypes: Sequence[Any] | None = None,
    ) -> Value | tuple[Value, ...]:
        """Runs a kernel of your own, and gives its one result, or a tuple of several.

        Args:
            name: The kernel's name, by which an engine finds it in the process that loads it.
            inputs: The kernel gets each in the `dtype` that it shows, whatever the precision. A
                number or a size becomes a tensor with no axes.
            attributes: Fixed numbers, strings, and lists of those.
            outputs: For each, `(dtype, shape)`, or a value that has them.
            input_dtypes: Other types to hand the inputs over in, such as "float16".
        """
        attributes = {} if attributes is None else attributes
        if not isinstance(attributes, Mapping):
            raise InputError(f"attributes must be a mapping; got {attributes!r}")
        if not isinstance(outputs, Sequence) or not all(
            isinstance(each, Value) or (isinstance(each, tuple | list) and len(each) == 2)
            for each in outputs
        ):
            raise InputError(f"outputs must be a list of (dtype, shape) or values; got {outputs!r}")
        pairs = [(each.dtype, each.shape) if isinstance(each, Value) else each for each in outputs]
        types = [(_dtype_name(dtype), shape) for dtype, shape in pairs]
        dtypes = None if input_dtypes is None else list(map(_dtype_name, input_dtypes))
        results = self._several("custom", name, inputs, list(attributes.items()), types, dtypes)
        return results[0] if len(results) == 1 else results

    def _one(self, method: str, *arguments: object) -> Value:
        return Value(self._scope(), self._scope().builder.call(method, self._unwrap(arguments)))

    def _several(self, method: str, *arguments: object) -> tuple[Value, ...]:
        return tuple(self._wrap(self._scope().builder.call(method, self._unwrap(arguments))))

    def _scope(self) -> Scope:
        if not self._scopes:
            raise InputError("a graph cannot be used after its converter has returned")
        return self._scopes[-1]

    def _close(self) -> None:
        self._scopes.clear()

    def _wrap(self, native: object) -> Any:
        if isinstance(native, _native.Value):
            return Value(self._scope(), native)
        if isinstance(native, _native.Size):
            return size_from(native)
        return list(map(self._wrap, native)) if isinstance(native, list) else native

    def _unwrap(self, argument: object) -> Any:
        if isinstance(argument, Value):
            return self._results(argument)[0]
        if isinstance(argument, Size):
            return argument._native
        if isinstance(argument, np.generic):
            return argument.item()
        if isinstance(argument, list | tuple | range):
            return list(map(self._unwrap, argument))
        if argument is None or isinstance(argument, int | float | str | np.ndarray):
            return argument
        if callable(argument):
            return lambda parameters: self._run_block(argument, parameters)
        raise InputError(f"the graph takes no {type(argument).__name__}; see `graph.constant`")

    def _run_block(self, block: Block, parameters: list[_native.Value]) -> list[_native.Value]:
        self._scopes.append(Scope(self._scope().builder))
        try:
            return self._results(block(*self._wrap(parameters)))
        finally:
            self._scopes.pop()

    def _results(self, result: Any) -> list[_native.Value]:
        values = result if isinstance(result, tuple | list) else [result]
        for each in values:
            if not isinstance(each, Value) or each._scope not in self._scopes:
                raise InputError(
                    "expected a value from this call of the converter, and not from a block that "
                    f"has ended; got {each!r}"
                )
        return [each._native for each in values]
