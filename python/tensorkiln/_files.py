"""Models that the native importers read: ONNX and MXNet, in files or in memory."""

import dataclasses
import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tensorkiln import _mxnet, _native
from tensorkiln._errors import InputError
from tensorkiln._options import expect_precision
from tensorkiln._shapes import Shapes, expect_mapping, stated_axes
from tensorkiln._signature import example_arguments


def is_file_model(model: object) -> bool:
    if isinstance(model, str | os.PathLike):
        return not _is_pytorchs(os.fsdecode(model))
    return _is_onnx_model(model) or _mxnet.is_live_model(model)


def _is_pytorchs(path: str) -> bool:
    if path.lower().endswith(".pt2"):
        return True
    if not os.path.isfile(path) or not os.access(path, os.R_OK):
        return False
    with open(path, "rb") as file:
        return file.read(2) == b"PK"


def _is_mxnets(path: bytes) -> bool:
    """A symbol is JSON, and may be named by its prefix."""
    if not os.path.isfile(path) or not os.access(path, os.R_OK):
        return True
    with open(path, "rb") as file:
        return file.read(256).lstrip(b"\xef\xbb\xbf\xff\xfe\0 \t\r\n").startswith(b"{")


def _is_onnx_model(model: object) -> bool:
    return type(model).__name__ == "ModelProto" and hasattr(model, "SerializeToString")


@dataclasses.dataclass(frozen=True)
class FileModel:
    path: bytes
    how: _native.ImportOptions
    #: Where the examples are, such as "cpu" or "cuda:1", if they are tensors that say.
    example_device: str | None
    examples: Mapping[int | str, Any]
    #: The model's path or contents, if it is ONNX.
    onnx: bytes | str | None

    def placement(self, target: str, device: int | None) -> tuple[str, int | None]:
        """The target and the device that the examples imply."""
        kind, _, index = (self.example_device or "").partition(":")
        if target == "auto" and kind in ("cpu", "cuda"):
            target = kind
        return target, int(index) if device is None and index else device

    def compile(
        self,
        options: _native.Options,
        log_level: str | None,
        precision: str | None,
        strict_nan: bool,
        metadata: dict[str, str],
        *,
        plan_only: bool = False,
        fallback: bool = True,
        min_partition: int = 2,
        refinements: _native.Refinements | None = None,
    ) -> _native.Model:
        expect_precision(precision)
        return _native.compile_file(
            self.path,
            self.how,
            options,
            bool(log_level),
            precision,
            bool(strict_nan),
            metadata,
            plan_only,
            fallback,
            min_partition,
            refinements,
        )


def pytorch_output_names(params: object, outputs: object, output_names: object) -> list[str]:
    """Of the options for files, the one that a PyTorch model takes too."""
    if params is not None:
        raise InputError("params is for MXNet models; a PyTorch model has its own weights")
    if outputs is not None:
        raise InputError(
            "outputs cuts ONNX and MXNet graphs; have a PyTorch model return the value"
        )
    return names_in("output_names", output_names)


def open_file_model(
    model: Any,
    inputs: object,
    kwargs: Mapping[str, Any] | None,
    shapes: Shapes | None,
    params: object,
    outputs: Sequence[str] | None,
    output_names: Sequence[str] | None,
    input_count: int = 0,
) -> FileModel:
    """A Gluon block needs `input_count` if it has neither examples nor shapes."""
    how = _native.ImportOptions()
    examples = _examples(inputs, kwargs)
    for key, example in examples.items():
        how.add_example(key, _type_name(key, example), list(example.shape))
    for key, shape in expect_mapping({} if shapes is None else shapes).items():
        if not isinstance(key, str | int) or (isinstance(key, int) and abs(key) >= 2**31):
            raise InputError(f"shapes must name inputs or give their positions; got {key!r}")
        how.add_shape(key, stated_axes(shape))
    how.outputs = names_in("outputs", outputs)
    how.output_names = names_in("output_names", output_names)

    onnx: bytes | str | None = None
    if isinstance(model, str | os.PathLike):
        path = os.fsencode(model)
        onnx = None if _is_mxnets(path) else os.fsdecode(model)
    elif _is_onnx_model(model):
        path = b"<ModelProto>"
        onnx = model.SerializeToString()
        how.set_contents(onnx)
    else:
        live = _mxnet.read_live_model(
            model, params, len(examples) or len(shapes or ()) or input_count
        )
        path, params = f"<{live.name}>".encode(), live.params
        how.set_contents(live.symbol.encode())
    if isinstance(params, str | os.PathLike):
        how.set_params(os.fsencode(params))
    elif params is not None:
        how.set_weights(_mxnet.arrays_of(params))

    devices = [str(each.device) for each in examples.values() if hasattr(each, "is_cuda")]
    return FileModel(path, how, max(devices, default=None), examples, onnx)


def names_in(option: str, names: object) -> list[str]:
    """One name stands for a list of one."""
    if names is None or isinstance(names, str):
        return [] if names is None else [names]
    if not isinstance(names, Sequence) or not all(isinstance(name, str) for name in names):
        raise InputError(f"{option} must be a list of names; got {names!r}")
    return list(names)


def _examples(inputs: object, kwargs: Mapping[str, Any] | None) -> dict[int | str, Any]:
    """By position or name. A file's inputs are never nested, so a list or a mapping holds them."""
    if kwargs is not None and not isinstance(kwargs, Mapping):
        raise InputError(f"kwargs must be a mapping; got {type(kwargs).__name__}")
    if isinstance(inputs, Mapping):
        named, ordered = {**inputs, **(kwargs or {})}, ()
    else:
        named = dict(kwargs or {})
        ordered = tuple(inputs) if isinstance(inputs, list) else example_arguments(inputs)
    if not all(isinstance(name, str) for name in named):
        raise InputError(f"examples must be named by strings; got {list(named)}")
    return {**dict(enumerate(ordered)), **named}


def _type_name(key: int | str, example: Any) -> str:
    if not hasattr(example, "shape") or not hasattr(example, "dtype"):
        raise InputError(
            f"the example {key!r} must be an array or a tensor; got {type(example).__name__}"
        )
    name = str(example.dtype)
    return (
        name.removeprefix("torch.") if name.startswith("torch.") else np.dtype(example.dtype).name
    )
