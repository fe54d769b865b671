"""Sizes that carry a `_trt`, so that layers which use them follow a range of shapes."""

import contextlib
import contextvars
import functools
import math
import operator
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from tensorkiln._errors import InputError
from tensorkiln.torch2trt import trt
from tensorkiln.torch2trt.layers import ITensor

#: The `ctx` of the converter that is running.
CURRENT_CONTEXT = contextvars.ContextVar[Any]("conversion_context", default=None)
_IS_WRAPPING = contextvars.ContextVar("shape_wrapping", default=True)


def get_conversion_context() -> Any:
    if CURRENT_CONTEXT.get() is None:
        raise InputError("no converter is running, so there is no conversion context")
    return CURRENT_CONTEXT.get()


@contextlib.contextmanager
def use_shape_wrapping(value: bool) -> Iterator[None]:
    """With False, a converter sees `tensor.shape` as the example's plain sizes."""
    token = _IS_WRAPPING.set(value)
    try:
        yield
    finally:
        _IS_WRAPPING.reset(token)


def is_wrapping() -> bool:
    return _IS_WRAPPING.get()


def _arithmetic(name: str, function: Callable[[int, int], int]) -> tuple[Any, Any]:
    """The method for an operator, and its reflection."""

    def apply(left: Any, right: Any) -> Any:
        if not all(isinstance(each, int | np.integer) for each in (left, right)):
            return NotImplemented
        a, b, op = make_int_wrapper(left), make_int_wrapper(right), trt.ElementWiseOperation[name]
        return IntWrapper(
            function(int(a), int(b)),
            lambda network: network.add_elementwise(a._trt, b._trt, op).get_output(0),
        )

    return apply, lambda right, left: apply(left, right)


class IntWrapper(int):
    """The example's value. `+`, `-`, `*`, `//` and `%` give another one."""

    _network: Any
    _build: Callable[[Any], ITensor] | None

    def __new__(cls, value: int, build: Callable[[Any], ITensor] | None = None) -> "IntWrapper":
        number = super().__new__(cls, value)
        number._network = getattr(CURRENT_CONTEXT.get(), "network", None)
        number._build = build
        return number

    @functools.cached_property
    def _trt(self) -> ITensor:
        network = self._network or get_conversion_context().network
        if self._build is not None:
            return self._build(network)
        constant: ITensor = network.add_constant((1,), np.int64(int(self))).get_output(0)
        return constant

    __add__, __radd__ = _arithmetic("SUM", operator.add)
    __sub__, __rsub__ = _arithmetic("SUB", operator.sub)
    __mul__, __rmul__ = _arithmetic("PROD", operator.mul)
    __floordiv__, __rfloordiv__ = _arithmetic("FLOOR_DIV", operator.floordiv)

    def __mod__(self, other: Any) -> Any:
        return self - self // other * other

    def __rmod__(self, other: Any) -> Any:
        return other - other // self * self

    def __neg__(self) -> Any:
        return 0 - self


class SizeWrapper(tuple[IntWrapper, ...]):
    @property
    def _trt(self) -> ITensor:
        network = get_conversion_context().network
        joined: ITensor = network.add_concatenation([size._trt for size in self]).get_output(0)
        return joined

    def __getitem__(self, index: Any) -> Any:
        part = super().__getitem__(index)
        return SizeWrapper(part) if isinstance(index, slice) else part

    def numel(self) -> int:
        return math.prod(self)


def make_int_wrapper(x: int) -> IntWrapper:
    return x if isinstance(x, IntWrapper) else IntWrapper(x)


def make_size_wrapper(args: Iterable[int]) -> SizeWrapper:
    return SizeWrapper(map(make_int_wrapper, args))


def wrapped_shape(tensor: ITensor, sizes: Iterable[int]) -> SizeWrapper:
    def size_of(axis: int, network: Any) -> Any:
        shape = network.add_shape(tensor).get_output(0)
        return network.add_slice(shape, [axis], [1], [1]).get_output(0)

    return SizeWrapper(
        IntWrapper(size, functools.partial(size_of, axis)) for axis, size in enumerate(sizes)
    )
