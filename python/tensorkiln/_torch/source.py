"""A model with its example arguments, seen as a function of flat tensors."""

import abc
import contextlib
import dataclasses
import inspect
import threading
import warnings
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch.export import ExportedProgram
from torch.fx import Node

from tensorkiln._errors import InputError, UnsupportedError
from tensorkiln._shapes import Axis, Ranges, Shapes
from tensorkiln._signature import Signature
from tensorkiln._structure import Flattener, Tree, leaf_tree, map_tensors
from tensorkiln._torch.origins import Origin, Place

#: Export swaps a model's weights for fakes, and keeps state in globals.
EXPORT_LOCK = threading.RLock()

Lowering = Callable[[ExportedProgram], ExportedProgram]


@dataclasses.dataclass
class Capture:
    """An exported program whose nodes are labelled with their origins."""

    program: ExportedProgram
    origins: list[Origin]
    signature: Signature
    output_names: list[str]
    #: What the names of the program's weights start with, and the model's own do not.
    weight_prefix: str = ""
    #: The tensors that the model read and then replaced: the new value's node, and the name.
    assignments: Sequence[tuple[Node | None, str]] = ()
    #: The identities of the tensors whose values may have become numbers in the graph.
    read_tensors: Collection[int] = ()
    #: Whether a call was replaced by layers that hold copies of its weights.
    has_foreign_layers: bool = False
    #: The user's line behind each of export's conditions on sizes, and behind each axis that was
    #: to vary and does not.
    asked_at: Mapping[Any, Place] = dataclasses.field(default_factory=dict)
    fixed_at: Mapping[Axis, Place] = dataclasses.field(default_factory=dict)
    #: Whether the shapes that export gives were shown to hold for all of the ranges.
    has_proven_sizes: bool = False
    #: Raises if a program that was lowered in that way does not serve all of the ranges.
    check_lowered: Callable[[ExportedProgram, Lowering], None] | None = None
    #: The paths of the attributes that a call changes.
    changed: Sequence[str] = ()
    #: Whether it leaves tensors outside the model's attributes.
    has_leaked: bool = False
    #: The paths that every call changes, with no effect on the next one's results.
    drifting: Sequence[str] = ()


def is_tensor(value: object) -> bool:
    return isinstance(value, torch.Tensor | np.ndarray)


@contextlib.contextmanager
def quietly() -> Iterator[None]:
    """Hides PyTorch's warnings about its own use of itself."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*LeafSpec.*")
        warnings.filterwarnings("ignore", ".*0/1 specialized.*")
        yield


@contextlib.contextmanager
def ordinary_attention() -> Iterator[None]:
    """The fast path of `nn.TransformerEncoder`, which export never takes, zeroes the padding."""
    with EXPORT_LOCK:
        before = torch.backends.mha.get_fastpath_enabled()
        torch.backends.mha.set_fastpath_enabled(False)
        try:
            yield
        finally:
            torch.backends.mha.set_fastpath_enabled(before)


class Source(abc.ABC):
    """`names` are the flat inputs' names, and `tensors` their examples, which are never written."""

    #: Whether the model is a file that came with no examples.
    is_bare_file = False

    def __init__(
        self, parameters: inspect.Signature, args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> None:
        try:
            parameters.bind(*args, **kwargs)
        except TypeError as error:
            raise InputError(
                f"the examples do not fit the model's parameters {parameters}: {error}"
            ) from error
        self._positional = _positional_names(parameters, len(args))
        self._given_by_position = len(args)
        self._given = {**dict(zip(self._positional, args, strict=False)), **kwargs}
        self._defaults = {
            name: tree
            for name, parameter in parameters.parameters.items()
            if (tree := leaf_tree(parameter.default)) is not None
        }
        flat = Flattener(is_tensor)
        self._arguments = {name: flat.describe(value, name) for name, value in self._given.items()}
        self.names = flat.names
        self.tensors = [_as_example(*pair) for pair in zip(flat.names, flat.tensors, strict=True)]
        if len(set(self.names)) != len(self.names):
            raise InputError(f"the inputs must have distinct names; got {self.names}")

    @abc.abstractmethod
    def capture(
        self, shapes: Shapes | None
    ) -> contextlib.AbstractContextManager[tuple[Capture, Ranges]]:
        """The program, which is only valid inside the context, and the input axes that vary."""

    @abc.abstractmethod
    def function(self) -> Callable[..., Any]:
        """What PyTorch would run."""

    def module(self) -> torch.nn.Module | None:
        """The user's module, if there is one."""
        return None

    def original(self) -> object:
        """The user's module or function, which running `function` might change."""
        return None

    def gpu(self) -> int | None:
        """The index of the GPU that the examples are on."""
        return next((tensor.device.index for tensor in self.tensors if tensor.is_cuda), None)

    def call(self, function: Callable[..., Any], tensors: Sequence[Any]) -> Any:
        """Makes the example call, with other tensors."""
        remaining = iter(tensors)
        given = list(map_tensors(self._given, is_tensor, lambda _: next(remaining)).items())
        split = self._given_by_position
        with ordinary_attention():
            return function(*(value for _, value in given[:split]), **dict(given[split:]))

    def describe_result(self, result: object) -> tuple[Signature, Flattener]:
        root = "output"
        while any(name.partition(".")[0] == root for name in self.names):
            root += "_"
        numbers = torch.SymInt | torch.SymFloat | torch.SymBool
        flat = Flattener(is_tensor=lambda value: isinstance(value, torch.Tensor | numbers))
        tree: Tree = flat.describe(result, root)
        for name, value in zip(flat.names, flat.tensors, strict=True):
            if isinstance(value, numbers):
                raise UnsupportedError(
                    f"'{name}' is a Python number that varies with the inputs' sizes or values, "
                    "and an engine's results vary only if they are tensors; "
                    "return torch.full((), number) instead"
                )
        return Signature(
            self._positional, self._arguments, self._defaults, tree, flat.classes
        ), flat


def _positional_names(parameters: inspect.Signature, count: int) -> list[str]:
    names: list[str] = []
    for name, parameter in parameters.parameters.items():
        if parameter.kind is parameter.VAR_POSITIONAL:
            names += [f"{name}.{index}" for index in range(count - len(names))]
        elif parameter.kind in (parameter.POSITIONAL_ONLY, parameter.POSITIONAL_OR_KEYWORD):
            names.append(name)
    return names


def _as_example(name: str, value: Any) -> torch.Tensor:
    try:
        tensor = torch.from_numpy(value.copy()) if isinstance(value, np.ndarray) else value
    except (TypeError, ValueError) as error:
        raise InputError(f"the example of '{name}' is no tensor of numbers: {error}") from error
    if tensor.layout != torch.strided or tensor.device.type not in ("cpu", "cuda"):
        raise InputError(
            f"the example of '{name}' must be a dense tensor on the CPU or a GPU; "
            f"got {tensor.layout} on {tensor.device}"
        )
    # Export would freeze whatever the example's strides decide.
    return tensor.detach().clone(memory_format=torch.contiguous_format)


def resized(tensor: torch.Tensor, sizes: Mapping[int, int]) -> torch.Tensor:
    """A copy with other sizes on some axes. It repeats the elements, so that they stay valid."""
    for axis, size in sizes.items():
        places = torch.arange(size, device=tensor.device) % tensor.shape[axis]
        tensor = tensor.index_select(axis, places)
    return tensor.clone()


def examples_at(source: Source, ranges: Ranges, point: Mapping[str, int]) -> list[torch.Tensor]:
    """Copies of the examples, with each range that the point names at that size."""
    return [
        resized(
            tensor,
            {
                axis: point[dim.name]
                for (position, axis), dim in ranges.items()
                if position == index and dim.name in point
            },
        )
        for index, tensor in enumerate(source.tensors)
    ]
