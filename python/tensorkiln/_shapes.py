"""Ranges of sizes, as the user states them."""

import dataclasses
import re
from collections.abc import Mapping, Sequence
from typing import Any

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

_AXIS = re.compile(r"(?:(\w+)=)?(\d+)(?:\.\.(\d+)(?:/(\d+))?)?")


def _parse_axis(axis: object, name: str) -> Dim | int:
    if isinstance(axis, str) and (match := _AXIS.fullmatch(axis.strip())):
        own_name, low, high, step = match.groups()
        return Dim(own_name or name, int(low), int(high), int(step or 1)) if high else int(low)
    if isinstance(axis, tuple | list) and len(axis) == 2:
        return Dim(name, *axis)
    if isinstance(axis, Dim | int):
        return axis
    raise InputError(
        f"an axis must be a size, (min, max), a tk.Dim or 'name=min..max/step'; got {axis!r}"
    )


def parse_shapes(
    shapes: Shapes, names: Sequence[str], examples: Sequence[Sequence[int]]
) -> tuple[Ranges, set[int]]:
    """The axes that vary, and the positions of the inputs whose shapes are stated."""
    if not isinstance(shapes, Mapping):
        raise InputError(f"shapes must map inputs' names or positions to shapes; got {shapes!r}")
    ranges: Ranges = {}
    stated: set[int] = set()
    first_uses: dict[str, tuple[Dim, int]] = {}
    for key, shape in shapes.items():
        if key not in names and key not in range(len(names)):
            raise InputError(f"shapes must name one of the inputs {list(names)}; got {key!r}")
        position = names.index(key) if isinstance(key, str) else key
        name, example = names[position], tuple(examples[position])
        axes = shape.split(",") if isinstance(shape, str) else shape
        if not isinstance(axes, Sequence) or len(axes) != len(example):
            raise InputError(f"the shape of '{name}' must have {len(example)} axes; got {shape!r}")
        if position in stated:
            raise InputError(f"shapes names the input '{name}' twice")
        stated.add(position)
        for index, size in enumerate(example):
            axis = _parse_axis(axes[index], f"{name}_{index}")
            if size not in (axis.sizes() if isinstance(axis, Dim) else [axis]):
                raise InputError(
                    f"axis {index} of '{name}' is stated as {axis}; its example has {size}"
                )
            if isinstance(axis, Dim) and axis.min < axis.max:
                first, first_size = first_uses.setdefault(axis.name, (axis, size))
                if (first, first_size) != (axis, size):
                    raise InputError(
                        f"axes named '{axis.name}' must have one range and one size in the "
                        f"examples; got {first} at {first_size}, and {axis} at {size}"
                    )
                ranges[position, index] = axis
    return ranges, stated
