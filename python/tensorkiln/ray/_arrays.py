"""Numbers from outside, as an engine's inputs."""

from typing import Any

import numpy as np

from tensorkiln._engine import TensorInfo
from tensorkiln._errors import InputError

Array = np.ndarray[Any, Any]


def as_type(value: object, port: TensorInfo) -> Array:
    """Rounds to a float type, and refuses any other change of value."""
    try:
        given = np.asarray(value)
        if given.dtype.hasobject:  # Arrow's nested lists arrive as arrays of arrays.
            given = np.array(_as_lists(given))
    except ValueError as error:
        raise InputError(f"input '{port.name}' must be rectangular: {error}") from error
    if given.dtype.kind not in "biuf":
        raise InputError(f"input '{port.name}' must hold only numbers or booleans")
    if given.dtype == port.dtype:
        return np.require(given, requirements=["C", "A"])
    with np.errstate(all="ignore"):
        array = given.astype(port.dtype, order="C")
        lost = np.isinf(array) != np.isinf(given) if array.dtype.kind == "f" else array != given
    if lost.any():
        raise InputError(
            f"input '{port.name}' is {port.dtype}, which cannot hold {given[lost].flat[0]}"
        )
    return array


def _as_lists(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        value = value.tolist()
    return [_as_lists(item) for item in value] if isinstance(value, list) else value


def expect_shape(array: Array, port: TensorInfo, *, has_rows: bool) -> None:
    """With `has_rows`, fewer rows than the engine's least will do."""
    ranges = [size if isinstance(size, tuple) else (size, size) for size in port.shape]
    if has_rows:
        ranges[0] = (1, ranges[0][1])
    if array.ndim != len(ranges) or not all(
        low <= size <= high for size, (low, high) in zip(array.shape, ranges, strict=True)
    ):
        wanted = ", ".join(str(low) if low == high else f"{low}..{high}" for low, high in ranges)
        raise InputError(
            f"input '{port.name}' must have the shape [{wanted}]; got {list(array.shape)}"
        )
