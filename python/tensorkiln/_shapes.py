"""Ranges of sizes, as the user states them."""

import dataclasses
from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Any

from tensorkiln import _native
from tensorkiln._errors import InputError


@dataclasses.dataclass(frozen=True)
class Dim:
    """A size that may be `min`, `min + step`, ... up to `max`. Axes with one name are equal.

    The engine is tuned for `opt`, or else for the example's size.
    """

    name: str
    min: int
    max: int
    step: int = 1
    opt: int | None = None

    def __post_init__(self) -> None:
        numbers = (self.min, self.max, self.step, self.min if self.opt is None else self.opt)
        if not isinstance(self.name, str) or not self.name:
            raise InputError(f"a range needs a name; got {self.name!r}")
        if not all(isinstance(number, int) and 1 <= number < 2**62 for number in numbers):
            raise InputError(f"the numbers of a range must be integers of 1 or more; got {self!r}")
        if self.max not in self.sizes():
            raise InputError(f"a range must reach max from min in whole steps; got {self!r}")
        if self.opt is not None and self.opt not in self.sizes():
            raise InputError(f"opt must be one of the sizes {self}; got {self.opt}")

    def sizes(self) -> range:
        return range(self.min, self.max + 1, self.step)

    def __str__(self) -> str:
        return f"{self.name}={self.min}..{self.max}" + f"/{self.step}" * (self.step != 1)


Shapes = Mapping[Any, str | Sequence[int | tuple[int, int] | Dim]]
#: An input's position, and one of its axes.
Axis = tuple[int, int]
Ranges = dict[Axis, Dim]

#: Min, max, step, opt, and a name or "".
StatedAxis = tuple[int, int, int, int | None, str]


def stated_axes(shape: object) -> list[StatedAxis]:
    if isinstance(shape, str):
        return _native.parse_shape(shape)
    if not isinstance(shape, Sequence):
        raise InputError(f"a shape must be a string or a sequence of axes; got {shape!r}")
    return [_stated_axis(axis) for axis in shape]


def _stated_axis(axis: object) -> StatedAxis:
    if isinstance(axis, Dim):
        return axis.min, axis.max, axis.step, axis.opt, axis.name
    if isinstance(axis, tuple | list) and len(axis) == 2:
        checked = Dim("axis", *axis)
        return checked.min, checked.max, 1, None, ""
    parsed = _native.parse_shape(str(axis)) if isinstance(axis, str | Integral) else []
    if len(parsed) != 1:
        raise InputError(
            f"an axis must be a size, (min, max), a tk.Dim or 'name=min..max/step'; got {axis!r}"
        )
    return parsed[0]


def expect_mapping(shapes: Shapes) -> Shapes:
    if not isinstance(shapes, Mapping):
        raise InputError(f"shapes must map inputs' names or positions to shapes; got {shapes!r}")
    return shapes


def parse_shapes(
    shapes: Shapes, names: Sequence[str], examples: Sequence[Sequence[int]]
) -> tuple[Ranges, set[int]]:
    """The axes that vary, and the positions of the inputs whose shapes are stated."""
    ranges: Ranges = {}
    stated: set[int] = set()
    first_uses: dict[str, tuple[Dim, int]] = {}
    for key, shape in expect_mapping(shapes).items():
        if key not in names and key not in range(len(names)):
            raise InputError(f"shapes must name one of the inputs {list(names)}; got {key!r}")
        position = names.index(key) if isinstance(key, str) else key
        name, example = names[position], tuple(examples[position])
        axes = stated_axes(shape)
        if len(axes) != len(example):
            raise InputError(f"the shape of '{name}' must have {len(example)} axes; got {shape!r}")
        if position in stated:
            raise InputError(f"shapes names the input '{name}' twice")
        stated.add(position)
        for index, size in enumerate(example):
            low, high, step, opt, own_name = axes[index]
            axis = Dim(own_name or f"{name}_{index}", low, high, step, opt) if low < high else low
            if size not in (axis.sizes() if isinstance(axis, Dim) else [axis]):
                raise InputError(
                    f"axis {index} of '{name}' is stated as {axis}; its example has {size}"
                )
            if isinstance(axis, Dim):
                first, first_size = first_uses.setdefault(axis.name, (axis, size))
                if (first, first_size) != (axis, size):
                    raise InputError(
                        f"axes named '{axis.name}' must have one range and one size in the "
                        f"examples; got {first} at {first_size}, and {axis} at {size}"
                    )
                ranges[position, index] = axis
    return ranges, stated
