"""Notes which of the user's lines makes export assume something about a size."""

import contextlib
from collections.abc import Collection, Iterator, Sequence
from typing import Any

import torch

from tensorkiln._shapes import Axis
from tensorkiln._torch.origins import TRACED_PLACE, Place
from tensorkiln._torch.sizes import expression_of


class GuardPlaces:
    def __init__(self) -> None:
        #: For each of PyTorch's conditions.
        self.asked_at: dict[Any, Place] = {}
        #: For each axis that was to vary, and has become a number.
        self.fixed_at: dict[Axis, Place] = {}

    @contextlib.contextmanager
    def watching(self, fakes: Sequence[torch.Tensor], varying: Collection[Axis]) -> Iterator[None]:
        sizes: dict[Axis, Any] = {axis: fakes[axis[0]].shape[axis[1]] for axis in varying}
        sizes = {axis: size for axis, size in sizes.items() if isinstance(size, torch.SymInt)}
        if not sizes:
            yield
            return

        def note(guard: Any) -> None:
            place = self.asked_at.setdefault(guard.expr, TRACED_PLACE.get() or Place.of_caller())
            for axis, size in sizes.items():
                if isinstance(expression_of(size), int):
                    self.fixed_at.setdefault(axis, place)

        class Watched(list[Any]):
            def append(self, guard: Any) -> None:
                super().append(guard)
                note(guard)

        environment = next(iter(sizes.values())).node.shape_env
        environment.guards = Watched(environment.guards)
        try:
            yield
        finally:
            environment.guards = list(environment.guards)
