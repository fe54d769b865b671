"""Calls a user's converter for a node."""

import inspect
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch._ops import OpOverload
from torch.fx import Node

from tensorkiln import _native
from tensorkiln._converters import Argument, Converter, PluginConverter, run_converter
from tensorkiln._errors import Decline, UnsupportedError
from tensorkiln._torch.nodes import named_arguments
from tensorkiln._torch.origins import origin_of


def call_converter(
    converter: Converter | PluginConverter,
    importer: _native.Importer,
    node: Node,
    arguments: Mapping[str, object],
    results: Sequence[_native.Type],
) -> list[_native.Value]:
    """Raises Decline if the converter does, and UnsupportedError if it fails."""
    assert isinstance(node.target, OpOverload)
    given = named_arguments(node)
    operands: list[Argument] = []
    attributes: list[Argument] = []
    for each in node.target._schema.arguments:
        value = _prepare(arguments[each.name], isinstance(converter, PluginConverter))
        is_default = each.has_default_value() and given[each.name] == each.default_value
        (attributes if each.kwarg_only else operands).append((each.name, value, is_default))

    def build(builder: _native.Builder) -> list[_native.Value]:
        if isinstance(converter, PluginConverter):
            values, refusal = builder.convert_by_user(
                importer, converter.key, operands, attributes, len(results)
            )
            if values is None:
                raise Decline(refusal.removeprefix("its converter declined: "))
        else:
            _expect_room(converter, operands, attributes)
            values = run_converter(converter, builder, operands, attributes)
        if len(values) != len(results):
            raise UnsupportedError(
                f"the converter gives {len(values)} results where PyTorch gives {len(results)}"
            )
        return values

    return _native.convert_with(importer, build, results, origin_of(node))


def _expect_room(
    converter: Converter, operands: Sequence[Argument], attributes: Sequence[Argument]
) -> None:
    """A converter may leave out only the arguments that have their defaults."""
    parameters = inspect.signature(converter).parameters
    kinds = [each.kind for each in parameters.values()]
    room = sum(kind < inspect.Parameter.VAR_POSITIONAL for kind in kinds) - 1
    extra = [] if inspect.Parameter.VAR_POSITIONAL in kinds else list(operands[max(room, 0) :])
    if inspect.Parameter.VAR_KEYWORD not in kinds:
        extra += [each for each in attributes if each[0] not in parameters]
    if names := [f"'{name}'" for name, _, is_default in extra if not is_default]:
        raise UnsupportedError(
            f"the call sets {', '.join(names)}, for which its converter has no parameter"
        )


def _prepare(argument: Any, for_plugin: bool) -> object:
    """A plugin gets PyTorch's own objects by name, such as "float32" and "cpu"."""
    if isinstance(argument, torch.SymFloat | torch.SymBool):
        raise UnsupportedError(f"the argument {argument} is no integer, and varies")
    if isinstance(argument, list):
        return [_prepare(item, for_plugin) for item in argument]
    is_plain = isinstance(argument, int | float | str | _native.Value | _native.Size | None)
    return str(argument).removeprefix("torch.") if for_plugin and not is_plain else argument
