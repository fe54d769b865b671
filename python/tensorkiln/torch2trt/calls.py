"""One call that has a converter: its layers, and how they stand in for it during export."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import torch
from torch.utils import _pytree as pytree

from tensorkiln._errors import UnsupportedError
from tensorkiln._torch.origins import Place
from tensorkiln.torch2trt.example_run import memory_of, tensors_in
from tensorkiln.torch2trt.layers import ITensor, Run


def leaves_of(value: object) -> list[Any]:
    return pytree.tree_leaves(_with_plain_sizes(value))


def with_leaves(value: Any, leaves: Sequence[Any]) -> Any:
    return pytree.tree_unflatten(leaves, pytree.tree_structure(_with_plain_sizes(value)))


def _with_plain_sizes(value: object) -> Any:
    """To pytree, a `torch.Size` would be one leaf."""
    return pytree.tree_map_only(
        torch.Size, tuple, value, is_leaf=lambda each: isinstance(each, torch.Size)
    )


@dataclasses.dataclass(frozen=True)
class Sighting:
    """A call as PyTorch made it, at some sizes of the model's inputs."""

    name: str
    #: For each leaf of the arguments: a tensor's shape, an integer, or else None.
    sizes: list[Any]
    result_shapes: list[torch.Size] = dataclasses.field(default_factory=list)

    @classmethod
    def of(cls, name: str, leaves: Sequence[Any]) -> "Sighting":
        def size(leaf: Any) -> Any:
            return leaf.shape if torch.is_tensor(leaf) else leaf if type(leaf) is int else None

        return cls(name, list(map(size, leaves)))

    def is_like(self, other: "Sighting") -> bool:
        def form(sighting: Sighting) -> object:
            return sighting.name, [
                len(size) if isinstance(size, torch.Size) else type(size) for size in sighting.sizes
            ]

        return form(self) == form(other)


@dataclasses.dataclass(frozen=True)
class _Returned:
    value: ITensor
    dtype: torch.dtype
    #: The place of the argument that is itself given back, if one is.
    argument: int | None
    is_view: bool
    #: The axes of the real result, from the outermost in memory. A later `view` depends on it.
    order: list[int]
    is_contiguous: bool


@dataclasses.dataclass(frozen=True)
class Call:
    """Arguments go by their place among the leaves."""

    name: str
    leaf_count: int
    arguments: dict[int, ITensor]
    #: The new value of each argument that the call writes.
    writes: dict[int, ITensor]
    result: Any
    device: torch.device

    @classmethod
    def describe(
        cls,
        name: str,
        leaves: Sequence[Any],
        arguments: dict[int, ITensor],
        written: Sequence[int],
        result: Any,
        device: torch.device,
    ) -> "Call":
        """Reads the `_trt` that the converter has left on the tensors."""

        def returned(tensor: Any) -> _Returned:
            value = _layer_for(tensor)
            places = (at for at, each in enumerate(leaves) if each is tensor)
            place = next((at for at in places if at in written or value is arguments.get(at)), None)
            is_view = memory_of(tensor) in set(map(memory_of, tensors_in(leaves)))
            return _Returned(
                value, tensor.dtype, place, is_view, _order(tensor), tensor.is_contiguous()
            )

        if any(isinstance(leaf, int | float) for leaf in leaves_of(result)):
            raise UnsupportedError("it would freeze a number that the call gives")
        writes = {at: _layer_for(leaves[at]) for at in written}
        if any(value is arguments.get(at) for at, value in writes.items()):
            raise UnsupportedError("it must set _trt on each argument that the call writes")
        described = pytree.tree_map_only(torch.Tensor, returned, result)
        return cls(name, len(leaves), arguments, writes, described, device)

    def check_shapes(self, run: Run, expected: Sequence[torch.Size]) -> None:
        values = [each.value for each in leaves_of(self.result) if isinstance(each, _Returned)]
        for value, shape in zip(values, expected, strict=True):
            if run.tensor(value).shape != shape:
                raise UnsupportedError(
                    f"its shape is {list(run.tensor(value).shape)}, and PyTorch's {list(shape)}"
                )

    def replay(self, leaves: Sequence[Any]) -> Any:
        """Runs the layers on other arguments, as the call would."""
        for place, leaf in enumerate(leaves):
            if place not in self.arguments and _is_symbolic(leaf):
                raise UnsupportedError(
                    f"the converter of {self.name} would freeze a size that varies, "
                    f"at {Place.of_caller()}"
                )
        # The layers read the arguments as they were before any write.
        given = {
            value: leaves[place].clone() if place in self.writes else leaves[place]
            for place, value in self.arguments.items()
        }
        run = Run(given, self.device)

        def give(returned: _Returned) -> Any:
            if returned.argument is not None:
                return leaves[returned.argument]
            tensor = run.tensor(returned.value).to(returned.dtype)
            if returned.is_view:
                return tensor.contiguous() if returned.is_contiguous else tensor
            # A copy, as a layer may give back its input, which a later write must not reach.
            order = returned.order
            if order == sorted(order):
                return tensor.clone(memory_format=torch.contiguous_format)
            dense = tensor.permute(order).clone(memory_format=torch.contiguous_format)
            return dense.permute([order.index(axis) for axis in range(len(order))])

        updates = {place: run.tensor(value) for place, value in self.writes.items()}
        result = pytree.tree_map_only(_Returned, give, self.result)
        for place, update in updates.items():
            leaves[place].copy_(update)
        return result


def _order(tensor: torch.Tensor) -> list[int]:
    axes = list(range(tensor.ndim))
    return axes if tensor.is_contiguous() else sorted(axes, key=lambda axis: -tensor.stride()[axis])


def _is_symbolic(leaf: object) -> bool:
    if isinstance(leaf, slice):
        return any(map(_is_symbolic, (leaf.start, leaf.stop, leaf.step)))
    return isinstance(leaf, torch.SymInt | torch.SymFloat | torch.SymBool)


def _layer_for(tensor: torch.Tensor) -> ITensor:
    value = getattr(tensor, "_trt", None)
    if not isinstance(value, ITensor):
        raise UnsupportedError("it must set _trt on each tensor that the call gives")
    return value
