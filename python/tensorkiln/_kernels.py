"""Kernels of the user's own: CUDA source, and plugins."""

import dataclasses
import math
import numbers
import os
import struct
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from tensorkiln import _native
from tensorkiln._errors import InputError
from tensorkiln._options import FilePath, find_cuda_libraries, path_text

# For each of C's types, the dtype that it holds and its code for `struct`.
_C_TYPES = {
    "bool": ("bool", "?"),
    "signed char": ("int8", "b"),
    "unsigned char": ("uint8", "B"),
    "short": ("int16", "h"),
    "unsigned short": ("uint16", "H"),
    "int": ("int32", "i"),
    "unsigned int": ("uint32", "I"),
    "long": ("int64", "q"),
    "unsigned long": ("uint64", "Q"),
    "long long": ("int64", "q"),
    "unsigned long long": ("uint64", "Q"),
    "float": ("float32", "f"),
    "double": ("float64", "d"),
}
# Types that C has no name for, and what a kernel may read them as.
_STORED_AS = {"float16": "uint16", "bfloat16": "uint16", "bool": "uint8"}

Extent = int | Sequence[int]


@dataclasses.dataclass(frozen=True)
class KernelTensor:
    """An input or an output of a kernel. As an argument it is the address of its dense elements."""

    dtype: str
    shape: tuple[int, ...]
    _place: int = dataclasses.field(repr=False)

    @property
    def size(self) -> int:
        return math.prod(self.shape)


class Launch:
    """The arguments of a `__global__` function, and the up to three sizes of its grid and blocks.

    A number takes its parameter's type, and None is a null pointer. An empty grid runs nothing.
    """

    def __init__(
        self, *arguments: object, grid: Extent, block: Extent, shared_bytes: int = 0
    ) -> None:
        self.arguments = arguments
        self.grid = _extent("grid", grid)
        self.block = _extent("block", block)
        self.shared_bytes = _count("shared_bytes", shared_bytes)


@dataclasses.dataclass(frozen=True)
class Kernel:
    """What `kernel` registered."""

    name: str
    cuda: str = dataclasses.field(repr=False)
    entry: str
    launch: Callable[..., Launch]

    def compile(self, capability: int = 75) -> list[str]:
        """Checks the source with no GPU, and gives the types of the entry's parameters."""
        find_cuda_libraries()
        return _native.compile_cuda_source(self.name, self.cuda, self.entry, capability)


# The registry holds places in this list.
_KERNELS: list[Kernel] = []
_LOCK = threading.Lock()


def kernel(
    name: str, *, cuda: str, entry: str | None = None
) -> Callable[[Callable[..., Launch]], Kernel]:
    """Registers CUDA source as the kernel that `graph.custom(name, ...)` runs on a GPU.

    It decorates `function(*inputs, *outputs, **attributes)`, which gives a `Launch`. That is called
    for each new shape, with tensors that have `dtype`, `shape` and `size`.

    Args:
        name: The name that engines know it by.
        cuda: The source. It can include no header.
        entry: The `__global__` function, such as "scale<float>". By default the decorated
            function's name.
    """
    for what, text in ("name", name), ("cuda", cuda), ("entry", "f" if entry is None else entry):
        if not isinstance(text, str) or not text or "\0" in text:
            raise InputError(f"{what} must be text; got {text!r}")

    def register(function: Callable[..., Launch]) -> Kernel:
        if not callable(function):
            raise InputError(f"a kernel needs a function that gives its launch; got {function!r}")
        result = Kernel(name, cuda, entry or getattr(function, "__name__", ""), function)
        if entry is None and not result.entry.isidentifier():
            raise InputError(f"the kernel '{name}' needs `entry`, since its function has no name")
        with _LOCK:
            _KERNELS.append(result)
            _native.add_cuda_kernel(name, cuda, result.entry, len(_KERNELS) - 1)
        return result

    return register


def load_plugins(plugins: FilePath | Iterable[FilePath] | None) -> None:
    if isinstance(plugins, str | bytes | os.PathLike) or not isinstance(plugins, Iterable):
        plugins = [] if plugins is None else [plugins]
    _native.load_plugins([path_text("a plugin", path) for path in plugins])


def plan_launch(
    number: int,
    parameters: Sequence[str],
    types: Sequence[tuple[str, Sequence[int]]],
    attributes: Mapping[str, object],
) -> tuple[Sequence[int], Sequence[int], int, list[int | bytes]]:
    """What the runtime asks for a new shape. An argument is a tensor's place, or its own bytes."""
    chosen = _KERNELS[number]
    tensors = [KernelTensor(dtype, tuple(shape), at) for at, (dtype, shape) in enumerate(types)]
    try:
        launch = chosen.launch(*tensors, **attributes)
        if not isinstance(launch, Launch):
            raise InputError(f"its function must give a Launch; got {launch!r}")
        if len(launch.arguments) != len(parameters):
            raise InputError(
                f"{chosen.entry}({', '.join(parameters)}) gets {len(launch.arguments)} arguments"
            )
        packed = list(map(_pack, launch.arguments, parameters))
    except Exception as error:
        raise InputError(
            f"the custom kernel '{chosen.name}' cannot be launched: {type(error).__name__}: {error}"
        ) from error
    return launch.grid, launch.block, launch.shared_bytes, packed


def _pack(argument: object, parameter: str) -> int | bytes:
    dtype, code = _C_TYPES.get(parameter.replace(" const", "").removesuffix("*"), ("", ""))
    if parameter.endswith("*"):
        if argument is None:
            return struct.pack("P", 0)
        # A pointer to anything but a plain number, such as void or float4, takes any tensor.
        if isinstance(argument, KernelTensor) and (
            not dtype or dtype in (argument.dtype, _STORED_AS.get(argument.dtype))
        ):
            return argument._place
    elif code and isinstance(argument, numbers.Real if "float" in dtype else numbers.Integral):
        try:
            return struct.pack(code, argument)
        except (struct.error, OverflowError):
            pass
    raise InputError(f"a parameter of type {parameter} cannot take {argument!r}")


def _count(name: str, value: Any) -> int:
    if not isinstance(value, numbers.Integral) or not 0 <= int(value) < 2**31:
        raise InputError(f"{name} must hold integers from 0 to {2**31 - 1}; got {value!r}")
    return int(value)


def _extent(name: str, extent: Extent) -> tuple[int, ...]:
    sizes = list(extent) if isinstance(extent, Sequence) else [extent]
    if not 1 <= len(sizes) <= 3:
        raise InputError(f"{name} must have 1 to 3 sizes; got {extent!r}")
    return tuple(_count(name, size) for size in [*sizes, 1, 1][:3])
