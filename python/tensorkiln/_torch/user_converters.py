"""Calls a user's converter for a node."""

import inspect
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch._ops import OpOverload
from torch.fx import Node

from tensorkiln import _native
from tensorkiln._converters import Converter
from tensorkiln._errors import Decline, UnsupportedError
from tensorkiln._graph import Graph, Value, size_from
from tensorkiln._torch.nodes import named_arguments
from tensorkiln._torch.origins import Place, origin_of


def call_converter(
    converter: Converter,
    importer: _native.Importer,
    node: Node,
    arguments: Mapping[str, object],
    results: Sequence[_native.Type],
) -> list[_native.Value]:
    """Raises Decline if the converter does, and UnsupportedError if it fails."""
    assert isinstance(node.target, OpOverload)
    parameters = node.target._schema.arguments
    given = named_arguments(node)
    by_position = [each for each in parameters if not each.kwarg_only]
    # The converter need not name a trailing argument while it has its default.
    taken = _parameter_names(converter)

    def is_needless(parameter: Any, position: int | None) -> bool:
        named = parameter.name in taken if position is None else position + 1 < len(taken)
        is_default = parameter.has_default_value() and (
            given[parameter.name] == parameter.default_value
        )
        return is_default and not named and "*" not in taken

    while by_position and is_needless(by_position[-1], len(by_position) - 1):
        by_position.pop()
    by_name = [each for each in parameters if each.kwarg_only and not is_needless(each, None)]

    def build(builder: _native.Builder) -> list[_native.Value]:
        graph = Graph(importer, builder)
        args = [_wrap(graph, arguments[each.name]) for each in by_position]
        kwargs = {each.name: _wrap(graph, arguments[each.name]) for each in by_name}
        try:
            result = converter(graph, *args, **kwargs)
            values = result if isinstance(result, tuple | list) else [result]
            natives = [graph._own(value) for value in values]
        except Decline:
            raise
        except Exception as error:
            place = Place.of_failure(error.__traceback__)
            where = f" at {place}" if place else ""
            raise UnsupportedError(
                f"its converter failed{where}\n      {type(error).__name__}: {error}"
            ) from error
        finally:
            graph._close()
        if len(natives) != len(results):
            raise UnsupportedError(
                f"the converter gives {len(natives)} results where PyTorch gives {len(results)}"
            )
        return natives

    return _native.convert_with(importer, build, results, origin_of(node))


def _parameter_names(function: Converter) -> list[str]:
    """With "*" for `*args` and `**kwargs`."""
    return [
        "*" if each.kind in (each.VAR_POSITIONAL, each.VAR_KEYWORD) else name
        for name, each in inspect.signature(function).parameters.items()
    ]


def _wrap(graph: Graph, argument: object) -> object:
    if isinstance(argument, _native.Value):
        return Value(graph, argument)
    if isinstance(argument, _native.Size):
        return size_from(argument)
    if isinstance(argument, torch.SymFloat | torch.SymBool):
        raise UnsupportedError(f"the argument {argument} is no integer, and varies")
    return [_wrap(graph, item) for item in argument] if isinstance(argument, list) else argument
