"""Hands the native refit whatever kind of model the user gave."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from typing import Any

from tensorkiln import _mxnet, _native
from tensorkiln._errors import InputError
from tensorkiln._files import is_file_model, names_in, open_file_model
from tensorkiln._precision import Refinements
from tensorkiln._signature import Signature
from tensorkiln._weights import host_weight, type_text


def refitted(
    engine: _native.Model,
    signature: Signature,
    model: object,
    params: object,
    calibration: Iterable[Any] | None,
    keep_calibration: bool,
    ignore: object,
) -> _native.Model:
    patterns = names_in("ignore", ignore)
    is_pytorchs = bool(engine.call_structure())
    samples = Refinements(calibration=calibration).native(signature if is_pytorchs else None)
    refit = _native.Refit(engine, samples, bool(keep_calibration))
    if is_file_model(model):
        file = open_file_model(model, None, None, None, params, None, None, len(engine.inputs()))
        return refit.from_file(file.path, file.how)
    if model is not None and params is not None:
        raise InputError("params goes with an MXNet symbol, and the model is none")
    model = params if model is None else model
    if isinstance(model, Mapping) and is_pytorchs:
        description, tensors = _describe_state(model), model
    elif isinstance(model, Mapping | tuple | list) or params is not None:
        return refit.from_file(b"", _as_params(model))
    else:
        description, tensors = _describe_model(model)
    hosts: dict[int, object] = {}
    arrays = {}
    for name in filter(tensors.__contains__, refit.wanted_tensors()):
        tensor = tensors[name]
        if id(tensor) not in hosts:
            hosts[id(tensor)] = host_weight(name, tensor)
        arrays[name] = hosts[id(tensor)]
    return refit.from_description(description, arrays, patterns)


def _as_params(params: object) -> _native.ImportOptions:
    how = _native.ImportOptions()
    if isinstance(params, str | os.PathLike):
        how.set_params(os.fsencode(params))
    else:
        how.set_weights(_mxnet.arrays_of(params))
    return how


def _describe_state(state: Mapping[Any, Any]) -> _native.Architecture:
    for name, value in state.items():
        if not isinstance(name, str) or not (hasattr(value, "shape") and hasattr(value, "dtype")):
            raise InputError(
                f"a state_dict must map names to tensors; {name!r} is a {type(value).__name__}"
            )
    description = _native.Architecture("none")
    description.state = [(name, type_text(tensor)) for name, tensor in state.items()]
    return description


def _describe_model(model: object) -> tuple[_native.Architecture, Mapping[str, Any]]:
    kind = type(getattr(model, "__self__", model))
    is_torchs = any(each.__module__.startswith("torch.") for each in kind.__mro__)
    if not is_torchs and not isinstance(model, str | os.PathLike):
        raise InputError(
            "model must be an nn.Module, a state_dict, an ExportedProgram, an ONNX or MXNet model, "
            f"or MXNet's params; got {type(model).__name__}"
        )
    from tensorkiln._torch.architecture import describe_for_refit

    return describe_for_refit(model)
