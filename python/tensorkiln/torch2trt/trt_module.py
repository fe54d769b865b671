"""An engine as an `nn.Module`, which is saved through its state dict."""

import itertools
import os
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import torch

from tensorkiln._api import load
from tensorkiln._engine import Engine
from tensorkiln._errors import FormatError, InputError
from tensorkiln._structure import Tree
from tensorkiln.torch2trt.flattener import Flattener

# Raise it when an older release would misread a state dict. The engine file has its own version.
_VERSION = 1
_VERSION_KEY = "tensorkiln_version"
_KEYS = ("engine", "input_names", "output_names", "input_flattener", "output_flattener")
_CONVERT_AGAIN = "convert the model again with tensorkiln.torch2trt"


class SerializableEngine(Engine):
    def serialize(self) -> bytes:
        """The bytes of the engine file."""
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "engine.kiln")
            self.save(path)
            return path.read_bytes()

    def __reduce__(self) -> tuple[Any, ...]:
        return _open, (self.serialize(),)


def _open(engine: object) -> SerializableEngine:
    if isinstance(engine, bytes | bytearray | memoryview):
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "engine.kiln")
            path.write_bytes(engine)
            return _open(path)
    if isinstance(engine, str | os.PathLike):
        try:
            engine = load(engine, device=torch.cuda.current_device() if _uses_gpu() else None)
        except FormatError as error:
            raise FormatError(f"{error}; if it is a TensorRT plan, {_CONVERT_AGAIN}") from error
    if not isinstance(engine, Engine):
        raise InputError(
            f"engine must be a TensorKiln engine, its bytes or its path; "
            f"got {type(engine).__name__}. If it is TensorRT's, {_CONVERT_AGAIN}"
        )
    return SerializableEngine(engine._model, engine._signature)


def _uses_gpu() -> bool:
    return bool(torch.cuda.is_initialized())  # type: ignore[no-untyped-call]


class TRTModule(torch.nn.Module):
    """The engine knows how its tensors nest. Flatteners that are given must agree with it."""

    def __init__(
        self,
        engine: object = None,
        input_names: Sequence[str] | None = None,
        output_names: Sequence[str] | None = None,
        input_flattener: Flattener | None = None,
        output_flattener: Flattener | None = None,
    ) -> None:
        super().__init__()
        self.engine: SerializableEngine | None = None
        self.input_names, self.output_names = input_names, output_names
        self.input_flattener, self.output_flattener = input_flattener, output_flattener
        if engine is not None:
            self._adopt(_open(engine), input_names, output_names)
        given = input_flattener, output_flattener
        for theirs, ours in zip(given, (self.input_flattener, self.output_flattener), strict=True):
            if theirs is not None and ours is not None and theirs.size != ours.size:
                raise InputError(f"a flattener must hold {ours.size} tensors; got {theirs.size}")

    def _adopt(
        self,
        engine: SerializableEngine,
        input_names: Sequence[str] | None,
        output_names: Sequence[str] | None,
    ) -> None:
        self.input_names = checked_names("input", input_names, len(engine.inputs))
        self.output_names = checked_names("output", output_names, len(engine.outputs))
        arguments = {"kind": "list", "items": list(engine._signature.arguments.values())}
        self.input_flattener = _flattener(arguments)
        self.output_flattener = _flattener(engine._signature.result)
        self.engine = engine

    def forward(self, *inputs: Any) -> Any:
        if self.engine is None:
            raise InputError("the TRTModule has no engine; call load_state_dict first")
        return self.engine(*inputs)

    def _save_to_state_dict(self, destination: Any, prefix: str, keep_vars: bool) -> None:
        if self.engine is None or self.input_flattener is None or self.output_flattener is None:
            return
        # Plain values only, which is all that torch.load takes by default.
        state = {
            _VERSION_KEY: _VERSION,
            "engine": bytearray(self.engine.serialize()),
            "input_names": list(self.input_names or ()),
            "output_names": list(self.output_names or ()),
            "input_flattener": self.input_flattener.dict(),
            "output_flattener": self.output_flattener.dict(),
        }
        destination.update({prefix + key: value for key, value in state.items()})

    def _load_from_state_dict(
        self,
        state_dict: Mapping[str, Any],
        prefix: str,
        local_metadata: object,
        strict: bool,
        missing_keys: list[str],
        unexpected_keys: list[str],
        error_msgs: list[str],
    ) -> None:
        own = {
            key.removeprefix(prefix): value
            for key, value in state_dict.items()
            if key.startswith(prefix)
        }
        unexpected_keys += [prefix + key for key in own if key not in (*_KEYS, _VERSION_KEY)]
        if "engine" not in own:
            missing_keys.append(prefix + "engine")
            return
        version = own.get(_VERSION_KEY)
        if version is None:
            raise FormatError(f"the state dict holds a TensorRT plan; {_CONVERT_AGAIN}")
        if version != _VERSION:
            raise FormatError(
                f"the state dict has version {version!r}, from a newer release; "
                f"this one reads version {_VERSION}"
            )
        if not isinstance(own["engine"], bytes | bytearray):
            raise FormatError(f"'{prefix}engine' must be bytes; got {type(own['engine']).__name__}")
        self._adopt(_open(own["engine"]), own.get("input_names"), own.get("output_names"))


def checked_names(kind: str, names: Sequence[str] | None, count: int) -> list[str]:
    if names is None:
        return [f"{kind}_{index}" for index in range(count)]
    if isinstance(names, str) or len(names) != count:
        raise InputError(
            f"{kind}_names must be a list of {count}, one for each tensor; got {names!r}"
        )
    return [str(name) for name in names]


def _flattener(tree: Tree) -> Flattener:
    return Flattener.from_value(_numbered(tree, itertools.count()), lambda x: isinstance(x, int))


def _numbered(tree: Tree, places: Iterator[int]) -> Any:
    """Plain containers that nest like the tree, with each tensor's place in the engine's order."""
    if "items" not in tree:
        return next(places) if tree["kind"] == "tensor" else None
    items = [_numbered(item, places) for item in tree["items"]]
    if "keys" in tree:
        return dict(zip(tree["keys"], items, strict=True))
    return items if tree["kind"] == "list" else tuple(items)
