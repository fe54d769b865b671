"""Takes TensorRT's partitions out of a model, for programs that use TensorRT themselves."""

import dataclasses
import os
from pathlib import Path
from typing import Any

from tensorkiln import _native
from tensorkiln._api import inspect
from tensorkiln._engine import Engine
from tensorkiln._errors import InputError
from tensorkiln._export import is_engine_file, refuse_overwriting
from tensorkiln._log import Log
from tensorkiln._options import FilePath, make_options, path_text


@dataclasses.dataclass(frozen=True)
class TensorRTFile:
    """One partition, as `export_tensorrt` wrote it."""

    path: Path
    #: For ONNX, the shell command that builds it.
    command: str


def export_tensorrt(
    model: object, path: FilePath, inputs: object = None, **options: Any
) -> list[TensorRTFile]:
    """Writes each TensorRT partition as ONNX or, if `path` ends in .plan or .engine, as a plan.

    `model` is an `Engine` for TensorRT or its file; or anything that `inspect` takes, with its
    options, where `target` is "tensorrt" by default. Several partitions go to such as "net.0.onnx"
    and "net.1.onnx". Only a plan that has not been built yet needs TensorRT.
    """
    destination = path_text("path", path)
    source = os.fsdecode(model) if isinstance(model, str | os.PathLike) else ""
    refuse_overwriting(source, destination)
    if not isinstance(model, Engine) and not is_engine_file(source):
        planned = inspect(model, inputs, **{"target": "tensorrt", **options})._model
    elif inputs is not None or options:
        raise InputError("an engine is exported as it was built, and takes no inputs or options")
    else:
        planned = model._model if isinstance(model, Engine) else _read(source)
    return [
        TensorRTFile(Path(os.fsdecode(written)), os.fsdecode(command))
        for written, command in _native.write_tensorrt_files(planned, os.fsencode(destination))
    ]


def _read(path: str) -> _native.Model:
    unset = dict.fromkeys(("device", "threads", "workspace", "cache_dir"))
    options = make_options(target="auto", tune="none", log=Log(None), **unset)
    return _native.load(path, options, plan_only=True)
