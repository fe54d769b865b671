"""Any model that we read, as an ONNX file."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from tensorkiln._api import inspect, load
from tensorkiln._engine import Engine
from tensorkiln._errors import InputError
from tensorkiln._options import FilePath, path_text
from tensorkiln._shapes import Shapes

_MAGIC = b"\x89KILN"


def export_onnx(
    model: object,
    path: FilePath,
    inputs: object = None,
    opset: int = 20,
    *,
    kwargs: Mapping[str, Any] | None = None,
    precision: str | None = None,
    precision_overrides: Mapping[Any, str] | None = None,
    calibration: Iterable[Any] | None = None,
    calibration_method: str | None = None,
    tolerance: float | None = None,
    shapes: Shapes | None = None,
    params: object = None,
    outputs: Sequence[str] | None = None,
    output_names: Sequence[str] | None = None,
    plugins: Iterable[FilePath] | FilePath | None = None,
    log_level: str | None = None,
) -> None:
    """Writes a model as ONNX, at an opset from 9 to 25.

    `model` is anything that `compile` takes, with the same arguments; or an `Engine` or its file,
    which is written as it was built. Weights of more than 2 GB go to `path` with ".data" added.
    """
    destination = path_text("path", path)
    if not isinstance(opset, int) or not 9 <= opset <= 25:
        raise InputError(f"opset must be from 9 to 25; got {opset!r}")
    source = os.fsdecode(model) if isinstance(model, str | os.PathLike) else ""
    refuse_overwriting(source, destination)
    settings: dict[str, Any] = {
        "inputs": inputs,
        "kwargs": kwargs,
        "precision": precision,
        "precision_overrides": precision_overrides,
        "calibration": calibration,
        "calibration_method": calibration_method,
        "tolerance": tolerance,
        "shapes": shapes,
        "params": params,
        "outputs": outputs,
        "output_names": output_names,
    }
    if is_engine_file(source):
        model = load(source, target="cpu", tune="none", plugins=plugins, log_level=log_level)
    if isinstance(model, Engine):
        if given := [name for name, value in settings.items() if value is not None]:
            raise InputError(f"an engine is exported as it was built, and takes no {given[0]}")
        plan = model.plan
    else:
        plan = inspect(
            model, target="cpu", fallback=False, plugins=plugins, log_level=log_level, **settings
        )
    plan._model.export_onnx(os.fsencode(destination), opset)


def refuse_overwriting(source: str, destination: str) -> None:
    if all(map(os.path.isfile, (source, destination))) and os.path.samefile(source, destination):
        raise InputError(f"{destination} is the model itself; give the result a file of its own")


def is_engine_file(path: str) -> bool:
    if not os.path.isfile(path) or not os.access(path, os.R_OK):
        return False
    with open(path, "rb") as file:
        return file.read(len(_MAGIC)) == _MAGIC
