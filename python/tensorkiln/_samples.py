"""Data sets of any kind, as batches of an engine's arguments."""

import dataclasses
import itertools
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from tensorkiln import _native
from tensorkiln._engine import Engine
from tensorkiln._errors import InputError
from tensorkiln._host import arrays_in, copy_of, is_array, is_torchs, to_host
from tensorkiln._options import FilePath, path_text
from tensorkiln._structure import map_tensors


@dataclasses.dataclass(frozen=True)
class Sample:
    """An item of a data set: one sample without the batch axis, or a batch."""

    #: A tuple of arguments, or the only one.
    inputs: Any = None
    label: Any = None
    kwargs: Mapping[str, Any] | None = None
    #: For the list of the worst samples. A batch has one for each sample.
    name: str | Sequence[str] | None = None


@dataclasses.dataclass(frozen=True)
class ImageFolder:
    """A folder with a subfolder of images for each class, in the order of their names.

    Each image is resized, its centre is cut out, and it becomes `(pixel * scale - mean) / std`.
    """

    path: FilePath
    #: The shorter side. By default the least that covers the engine's input.
    resize: int | None = None
    #: By default 1/255 for an input of floats, and else 1.
    scale: float | None = None
    mean: float | Sequence[float] = ()
    std: float | Sequence[float] = ()
    bgr: bool = False


@dataclasses.dataclass(frozen=True)
class Batch:
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    labels: Any
    names: list[bytes]
    #: The arguments' tensors, in the engine's order.
    tensors: list[Any]

    @property
    def count(self) -> int:
        return int(self.tensors[0].shape[0]) if self.tensors[0].shape else 1

    def call(self, function: Callable[..., Any], tensors: Sequence[Any]) -> Any:
        """Makes the batch's call, with other tensors."""
        others = dict(zip(map(id, self.tensors), tensors, strict=True))
        args, kwargs = map_tensors((self.args, self.kwargs), is_array, lambda t: others[id(t)])
        return function(*args, **kwargs)


def open_batches(engine: Engine, dataset: Any, size: int | None) -> tuple[Iterator[Batch], int]:
    """The batches, and the number of samples in them, or 0 if that is not known."""
    if not engine.inputs:
        raise InputError("the engine has no inputs, so no data set can be run through it")
    if size is not None and (not isinstance(size, int) or not 1 <= size < 2**31):
        raise InputError(f"batch_size must be 1 or more; got {size!r}")
    size = size or _native.default_batch(engine._model)
    if isinstance(dataset, np.lib.npyio.NpzFile) and dataset.zip and dataset.zip.filename:
        dataset = dataset.zip.filename
    if isinstance(dataset, str | os.PathLike | ImageFolder):
        folder = dataset if isinstance(dataset, ImageFolder) else ImageFolder(dataset)
        files = _open_files(engine, folder)
        return _read_files(engine, files, size), files.size()

    if isinstance(dataset, Mapping):
        raise InputError("dataset must give (inputs, label) items, and a mapping gives its keys")
    if isinstance(dataset, Iterable):
        items = iter(dataset)
    elif hasattr(dataset, "__getitem__") and hasattr(dataset, "__len__"):
        items = (dataset[index] for index in range(len(dataset)))
    else:
        raise InputError(f"dataset must be an iterable or a path; got {type(dataset).__name__}")
    batches: Iterator[Batch] = (_as_batch(engine, item) for item in items)
    first = next(batches, None)
    if first is None:
        return iter(()), 0
    batches = itertools.chain([first], batches)
    if len(first.tensors[0].shape) == len(engine.inputs[0].shape) - 1:
        samples = (_copied(engine, sample) for sample in batches)
        return _collated(engine, samples, size), _length(dataset)
    return (batch for batch in batches if batch.count), _length(getattr(dataset, "dataset", None))


def _length(dataset: Any) -> int:
    try:
        return len(dataset)
    except TypeError:  # A DataLoader has the method even if what it loads has no length.
        return 0


def _open_files(engine: Engine, folder: ImageFolder) -> _native.DataSet:
    path = os.fsencode(path_text("path", folder.path))
    try:
        mean, std = (np.asarray(each, float).ravel().tolist() for each in (folder.mean, folder.std))
        return _native.DataSet(
            path, engine._model, folder.resize, folder.scale, mean, std, bool(folder.bgr)
        )
    except (TypeError, ValueError) as error:
        if isinstance(error, InputError):
            raise
        raise InputError(f"resize, scale, mean and std must be numbers; got {folder}") from error


def _read_files(engine: Engine, files: _native.DataSet, size: int) -> Iterator[Batch]:
    for _ in range(0, files.size(), size):
        arrays, labels, names = files.take(size)
        args, kwargs = engine._signature.unflatten(
            [as_input(array, port.dtype) for array, port in zip(arrays, engine.inputs, strict=True)]
        )
        yield Batch(args, kwargs, labels, names, engine._signature.flatten(args, kwargs))


def as_input(array: Any, dtype: str) -> Any:
    """The native side gives bfloat16, which NumPy lacks, as float32."""
    if dtype != "bfloat16" or "torch" not in sys.modules:
        return array
    return sys.modules["torch"].from_numpy(array).bfloat16()


def _are_all_inputs(engine: Engine, item: Sequence[object]) -> bool:
    """As a TensorDataset of several inputs and no labels gives."""
    counts = {len(item), len(engine.inputs), len(engine._signature.arguments)}
    return len(item) > 1 and len(counts) == 1 and all(map(is_array, item))


def _with_label_apart(engine: Engine, item: Mapping[str, Any]) -> Sample:
    """As Hugging Face's data sets give: the arguments by name, and the label beside them."""
    others = item.keys() - engine._signature.arguments.keys()
    if others not in ({"label"}, {"labels"}):
        return Sample(item)
    return Sample({key: item[key] for key in item.keys() - others}, item[others.pop()])


def _as_batch(engine: Engine, item: object) -> Batch:
    if isinstance(item, tuple | list) and _are_all_inputs(engine, item):
        item = Sample(tuple(item))
    elif isinstance(item, tuple | list) and len(item) in (1, 2):
        item = Sample(*item)
    elif isinstance(item, tuple | list) and len(item) == len(engine.inputs) + 1:
        item = Sample(tuple(item[:-1]), item[-1])  # As a TensorDataset of several inputs gives.
    elif isinstance(item, Mapping):
        item = _with_label_apart(engine, item)
    elif is_array(item):
        item = Sample(item)
    if not isinstance(item, Sample):
        raise InputError(
            f"a data set's item must be (inputs, label) or a Sample; got {type(item).__name__}"
        )
    args, kwargs = engine._signature.call_arguments(item.inputs, item.kwargs)
    tensors = engine._signature.flatten(args, kwargs)
    for tensor, port in zip(tensors, engine.inputs, strict=True):
        if not is_array(tensor):
            raise InputError(
                f"input '{port.name}' must be a tensor or an array; got {type(tensor).__name__}"
            )
    names = [item.name] if isinstance(item.name, str | os.PathLike) else item.name or ()
    return Batch(args, kwargs, item.label, [os.fsencode(str(name)) for name in names], tensors)


def _copied(engine: Engine, sample: Batch) -> Batch:
    """A stream may refill one array for each sample, or give one array for several inputs."""
    args, kwargs, label = map_tensors(
        (sample.args, sample.kwargs, sample.labels), is_array, copy_of
    )
    return Batch(args, kwargs, label, sample.names, engine._signature.flatten(args, kwargs))


def _collated(engine: Engine, samples: Iterator[Batch], size: int) -> Iterator[Batch]:
    """A batch ends early where the samples' shapes change."""
    for _, alike in itertools.groupby(samples, lambda each: [t.shape for t in each.tensors]):
        while group := list(itertools.islice(alike, size)):
            stacks = [_stack(each) for each in zip(*(s.tensors for s in group), strict=True)]
            args, kwargs = group[0].call(lambda *args, **kwargs: (args, kwargs), stacks)
            names = [sample.names[0] if sample.names else b"" for sample in group]
            labels = _stack_labels([sample.labels for sample in group])
            yield Batch(args, kwargs, labels, names, engine._signature.flatten(args, kwargs))


def _stack(tensors: Sequence[Any]) -> Any:
    if is_torchs(tensors[0]):
        return sys.modules["torch"].stack(tensors)
    return np.stack([_native.to_array(to_host(each)) for each in tensors])


def _stack_labels(labels: list[Any]) -> Any:
    if all(label is None for label in labels):
        return None
    if all(isinstance(label, int | float) for label in labels):
        return np.array(labels)
    is_regular = all(map(is_array, labels)) and len({tuple(each.shape) for each in labels}) == 1
    return _stack(arrays_in(labels)) if is_regular else labels
