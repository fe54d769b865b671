"""Finds the calls that `keep_in_torch` or `precision_overrides` names."""

from collections.abc import Sequence

import torch
from torch._ops import OpOverload, OpOverloadPacket
from torch.fx import Node

from tensorkiln._errors import InputError
from tensorkiln._torch.lowering import pure_key
from tensorkiln._torch.nodes import all_nodes, is_step, operator_key
from tensorkiln._torch.origins import origin_of
from tensorkiln._torch.source import Capture
from tensorkiln._torch.spelling import function_name


def kept_origins(
    wishes: Sequence[object], model: torch.nn.Module | None, capture: Capture
) -> dict[int, str]:
    """The reason for each."""
    kept: dict[int, str] = {}
    for wish in wishes:
        name, found = find_calls("keep_in_torch", model, capture, wish)
        if not found:
            raise InputError(f"keep_in_torch names {name}, which the model does not call")
        kept |= dict.fromkeys(found, f"keep_in_torch names {name}")
    return kept


def find_calls(
    option: str, model: torch.nn.Module | None, capture: Capture, wish: object
) -> tuple[str, set[int]]:
    """A name for what an option was given, and the origins that it stands for."""
    steps = [node for node in all_nodes(capture.program) if is_step(node)]
    origins = capture.origins

    def within(paths: Sequence[str]) -> set[int]:
        prefixes = tuple(f"{path}." if path else "" for path in paths)
        return {i for i, origin in enumerate(origins) if f"{origin.module}.".startswith(prefixes)}

    def by_key(key: str) -> set[int]:
        return {
            origin_of(node)
            for node in steps
            if any(f"{own}.".startswith(f"{key}.") for own in _keys(node))
        }

    modules = [] if model is None else list(model.named_modules(remove_duplicate=False))
    if isinstance(wish, OpOverload | OpOverloadPacket):
        wish = operator_key(wish) if isinstance(wish, OpOverload) else wish._qualified_op_name
    wish = getattr(wish, "_qualname", wish)  # What torch.library.custom_op gives.
    if isinstance(wish, str):
        called = {i for i, origin in enumerate(origins) if origin.call == wish}
        return f"'{wish}'", by_key(wish) if "::" in wish else called or within([wish])
    if isinstance(wish, torch.nn.Module):
        paths = [path for path, module in modules if module is wish]
        return f"'{paths[0]}'" if paths else f"a {type(wish).__name__}", within(paths)
    if isinstance(wish, type) and issubclass(wish, torch.nn.Module):
        return wish.__name__, within([path for path, each in modules if isinstance(each, wish)])
    if callable(wish):
        name = function_name(wish)
        called = {i for i, origin in enumerate(origins) if origin.call == name}
        return name, called | by_key(f"aten::{name.rpartition('.')[2]}")
    raise InputError(
        f"{option} takes operators, functions, submodules, their paths or their classes; "
        f"got {wish!r}"
    )


def _keys(node: Node) -> tuple[str, str]:
    return operator_key(node.target), pure_key(node)
