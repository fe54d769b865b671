"""An engine that goes to and from bytes, as TensorRT's does."""

import os
from typing import Any

import torch

from tensorkiln._api import load
from tensorkiln._contents import as_file, contents_of
from tensorkiln._engine import Engine
from tensorkiln._errors import FormatError, InputError

CONVERT_AGAIN = "convert the model again with tensorkiln.torch2trt"


class SerializableEngine(Engine):
    def serialize(self) -> bytes:
        """The bytes of the engine file."""
        return contents_of(self._model)

    def __reduce__(self) -> tuple[Any, ...]:
        return open_engine, (self.serialize(),)


def open_engine(engine: object) -> SerializableEngine:
    if isinstance(engine, bytes | bytearray | memoryview):
        with as_file(engine) as path:
            return open_engine(path)
    if isinstance(engine, str | os.PathLike):
        try:
            engine = load(engine, device=torch.cuda.current_device() if _uses_gpu() else None)
        except FormatError as error:
            raise FormatError(f"{error}; if it is a TensorRT plan, {CONVERT_AGAIN}") from error
    if not isinstance(engine, Engine):
        raise InputError(
            f"engine must be a TensorKiln engine, its bytes or its path; "
            f"got {type(engine).__name__}. If it is TensorRT's, {CONVERT_AGAIN}"
        )
    return SerializableEngine(engine._model, engine._signature)


def _uses_gpu() -> bool:
    return bool(torch.cuda.is_initialized())  # type: ignore[no-untyped-call]
