"""Collections of example calls. An item is the positional arguments of one call."""

import contextlib
import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import torch
from torch.utils._pytree import tree_map_only

from tensorkiln._errors import InputError
from tensorkiln.torch2trt.flattener import Flattener


class EmptyDatasetError(InputError, ValueError):
    """torch2trt's users expect a ValueError."""


class Dataset:
    """A subclass gives `__len__`, `__getitem__` and, for `record`, `insert`.

    Shapes nest like an item, or with `flat=True` are a list in the flattener's order.
    """

    def __len__(self) -> int:
        raise NotImplementedError

    def __getitem__(self, index: int) -> Any:
        raise NotImplementedError

    def insert(self, item: Any) -> None:
        raise NotImplementedError

    @contextlib.contextmanager
    def record(self, module: torch.nn.Module) -> Iterator[None]:
        """Inserts a copy of the arguments of each call of the module."""

        def keep(_: torch.nn.Module, args: Any) -> None:
            self.insert(tree_map_only(torch.Tensor, lambda x: x.detach().clone(), args))

        with module.register_forward_pre_hook(keep):
            yield

    @property
    def flattener(self) -> Flattener:
        if len(self) == 0:
            raise EmptyDatasetError("the data set is empty; it needs at least one item")
        return Flattener.from_value(self[0])

    def num_inputs(self) -> int:
        return self.flattener.size

    def getitem_flat(self, index: int) -> list[torch.Tensor]:
        return self.flattener.flatten(self[index])

    def item_numel(self, index: int) -> int:
        return sum(tensor.numel() for tensor in self.getitem_flat(index))

    def shapes_for_index(self, index: int, flat: bool = False) -> Any:
        return self._nested([tensor.shape for tensor in self.getitem_flat(index)], flat)

    def shapes(self, flat: bool = False) -> Any:
        """For each input, its shape in every item."""
        flattener = self.flattener
        rows = [[x.shape for x in flattener.flatten(self[index])] for index in range(len(self))]
        columns = [list(column) for column in zip(*rows, strict=True)]
        for place, column in enumerate(columns):
            if len(set(map(len, column))) > 1:
                raise InputError(f"input {place} must have one rank in all items of the data set")
        return self._nested(columns, flat)

    def min_shapes(self, flat: bool = False) -> Any:
        return self._nested(list(map(torch.Size, self._per_axis(min))), flat)

    def max_shapes(self, flat: bool = False) -> Any:
        return self._nested(list(map(torch.Size, self._per_axis(max))), flat)

    def median_numel_shapes(self, flat: bool = False) -> Any:
        by_size = sorted(range(len(self)), key=self.item_numel)
        return self.shapes_for_index(by_size[len(by_size) // 2] if by_size else 0, flat)

    def infer_dynamic_axes(self, flat: bool = False) -> Any:
        counts = self._per_axis(lambda sizes: len(set(sizes)))
        axes = [[axis for axis, count in enumerate(each) if count > 1] for each in counts]
        return self._nested(axes, flat)

    def _per_axis(self, combine: Callable[[Sequence[int]], int]) -> list[list[int]]:
        return [list(map(combine, zip(*column, strict=True))) for column in self.shapes(flat=True)]

    def _nested(self, values: list[Any], flat: bool) -> Any:
        return values if flat else self.flattener.unflatten(values)


class ListDataset(Dataset):
    def __init__(self, items: Sequence[Any] | None = None) -> None:
        self.items = list(items or ())

    def __len__(self) -> int:
        return len(self.items)

    def __getitem__(self, index: int) -> Any:
        return self.items[index]

    def insert(self, item: Any) -> None:
        self.items.append(item)


class TensorBatchDataset(Dataset):
    """Item `i` is row `i` of each tensor, as a batch of one."""

    def __init__(self, tensors: Any = None) -> None:
        self.tensors: list[torch.Tensor] = []
        self._nesting = Flattener(None, 0)
        if tensors is not None:
            self.insert(tensors)

    def __len__(self) -> int:
        return len(self.tensors[0]) if self.tensors else 0

    def __getitem__(self, index: int) -> Any:
        row = range(len(self))[index]
        return self._nesting.unflatten([tensor[row : row + 1] for tensor in self.tensors])

    def insert(self, item: Any) -> None:
        nesting = Flattener.from_value(item)
        batches = nesting.flatten(item)
        if len(set(map(len, batches))) > 1:
            raise InputError(f"the tensors must have one batch size; got {list(map(len, batches))}")
        if not self.tensors:
            self._nesting, self.tensors = nesting, batches
        elif len(batches) != len(self.tensors):
            raise InputError(f"an item must have {len(self.tensors)} tensors; got {len(batches)}")
        else:
            self.tensors = [torch.cat(pair) for pair in zip(self.tensors, batches, strict=True)]


class FolderDataset(Dataset):
    """The `.pth` files of a folder, in the order of their names."""

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)

    def file_paths(self) -> list[Path]:
        return sorted(self.folder.glob("*.pth"))

    def __len__(self) -> int:
        return len(self.file_paths())

    def __getitem__(self, index: int) -> Any:
        return torch.load(self.file_paths()[index], weights_only=True)

    def insert(self, item: Any) -> None:
        number = len(self)
        while (path := self.folder / f"input_{number}.pth").exists():
            number += 1
        torch.save(item, path)
