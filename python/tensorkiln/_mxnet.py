"""Live MXNet objects, as the symbol text and the arrays that their files would hold."""

import dataclasses
import os
import sys
from collections.abc import Mapping
from typing import Any

import numpy as np

from tensorkiln._errors import InputError


@dataclasses.dataclass(frozen=True)
class LiveModel:
    name: str
    symbol: str
    #: Whatever `params` takes.
    params: object


def is_live_model(model: object) -> bool:
    """A Symbol, a Gluon block, or the triple that `load_checkpoint` gives."""
    mx = sys.modules.get(
        "mxnet"
    )  # If the program has not imported it, this is none of its objects.
    if mx is None:
        return False
    if isinstance(model, tuple) and model:
        return isinstance(model[0], mx.symbol.Symbol)
    return isinstance(model, mx.symbol.Symbol | mx.gluon.Block)


def read_live_model(model: Any, params: object, input_count: int) -> LiveModel:
    mx = sys.modules["mxnet"]
    if isinstance(model, mx.symbol.Symbol):
        return LiveModel("Symbol", model.tojson(), {} if params is None else params)
    if isinstance(model, tuple):
        return LiveModel("Symbol", model[0].tojson(), model[1:] if params is None else params)

    name = type(model).__name__
    if not isinstance(model, mx.gluon.HybridBlock):
        raise InputError(f"a Gluon block must be a HybridBlock to have a graph; {name} is not")
    symbol = model._cached_graph[1] if model._cached_graph else _trace(mx, model, input_count)
    if params is None:
        used = set(symbol.list_inputs())
        params = {
            each.name: _value(each) for each in model.collect_params().values() if each.name in used
        }
    return LiveModel(name, symbol.tojson(), params)


def _trace(mx: Any, block: Any, input_count: int) -> Any:
    """The graph that `hybridize` would record, which this leaves unrecorded."""
    names = [f"data{index}" for index in range(input_count)] if input_count > 1 else ["data"]
    pending, results = [block(*map(mx.symbol.var, names))], []
    while pending:
        item = pending.pop()
        if isinstance(item, list | tuple):
            pending += reversed(item)
        else:
            results.append(item)
    return mx.symbol.Group(results)


def _value(parameter: Any) -> Any:
    try:
        return parameter._reduce()
    except Exception as error:
        raise InputError(
            f"the parameter '{parameter.name}' has no value yet; load or initialize the block, "
            "and run it once"
        ) from error


def arrays_of(params: object) -> dict[str, object]:
    """From a mapping of names to arrays, or several, such as `(arg_params, aux_params)`."""
    mappings = params if isinstance(params, tuple | list) else [params]
    arrays: dict[str, object] = {}
    for mapping in mappings:
        if not isinstance(mapping, Mapping):
            got = "a list of paths" if isinstance(mapping, os.PathLike | str) else repr(mapping)
            raise InputError(f"params must be a path, or mappings of names to arrays; got {got}")
        for name, value in mapping.items():
            array = np.asarray(value.asnumpy() if hasattr(value, "asnumpy") else value)
            if not isinstance(name, str) or array.dtype.kind not in "biuf":
                raise InputError(f"params must map names to arrays of numbers; {name!r} does not")
            arrays[name] = np.require(array, array.dtype.newbyteorder("="), ["C", "A"])
    return arrays
