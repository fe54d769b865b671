"""Describes a PyTorch model, so that `refit` can tell it from another without a capture."""

from __future__ import annotations

import os
import sys
from collections import defaultdict
from collections.abc import Mapping

import torch
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind

from tensorkiln import _native
from tensorkiln._errors import InputError
from tensorkiln._torch.exported import ExportedSource, read_program
from tensorkiln._torch.inventory import Inventory
from tensorkiln._torch.nodes import all_nodes, is_literal, operator_key
from tensorkiln._torch.source import EXPORT_LOCK, Capture, Source
from tensorkiln._weights import host_weight, type_text

Described = tuple["_native.Architecture", Mapping[str, torch.Tensor]]


def describe_for_refit(model: object) -> Described:
    """The model's architecture, and its tensors by path."""
    if isinstance(model, str | os.PathLike):
        model = read_program(os.fsdecode(model))
    if isinstance(model, ExportedProgram):
        return _describe_program(model)
    model = getattr(model, "_orig_mod", model)  # Inside the wrapper of torch.compile.
    module = getattr(model, "__self__", model)
    if not isinstance(module, torch.nn.Module):
        raise InputError(
            f"model must be an nn.Module or its state_dict; got {type(model).__name__}"
        )
    if any(map(torch.nn.parameter.is_lazy, module.parameters())):
        raise InputError("the model has lazy weights that are not made yet; run it once first")
    return _describe_module(module, model)


def describe_captured(source: Source, capture: Capture) -> str:
    """What the engine is to remember, encoded."""
    try:
        return _describe_captured(source, capture).encode()
    except Exception as error:  # A model may hold anything, and must compile all the same.
        description = _native.Architecture("none")
        description.obstacle = str(error) if isinstance(error, InputError) else ascii(error)
        return description.encode()


def _describe_captured(source: Source, capture: Capture) -> _native.Architecture:
    module = source.module()
    if isinstance(source, ExportedSource):
        description, tensors = _describe_program(capture.program)
    elif module is None:
        raise InputError(
            "it was compiled from a function, whose tensors have no names; compile the nn.Module"
        )
    elif capture.has_foreign_layers:
        raise InputError("a torch2trt converter has read its weights; convert the model again")
    else:
        description, tensors = _describe_module(module, source.function())

    paths = defaultdict(list)
    for path, tensor in tensors.items():
        paths[_identity(tensor)].append(path)
    # Export has its own names for some tensors, such as those in a list.
    for target, tensor in {**capture.program.constants, **capture.program.state_dict}.items():
        name = target.removeprefix(capture.weight_prefix)
        if isinstance(tensor, torch.Tensor) and not is_literal(name) and name not in tensors:
            if _identity(tensor) not in paths:
                raise InputError(f"its tensor '{name}' has no place among the model's attributes")
            paths[_identity(tensor)].append(name)
    description.ties = [each for each in paths.values() if len(each) > 1]
    constants = capture.program.constants.items()
    literals = {_memory_of(each) for name, each in constants if is_literal(name)} - {None}
    description.fix(
        {
            path: host_weight(path, tensor)
            for path, tensor in tensors.items()
            if id(tensor) in capture.read_tensors or _memory_of(tensor) in literals
        }
    )
    return description


def _identity(tensor: torch.Tensor) -> object:
    """The same for a weight and its `detach()`, which follows it through `load_state_dict`."""
    if _memory_of(tensor) is None or tensor.is_complex() or tensor.is_neg():
        return id(tensor)
    return _memory_of(tensor), tensor.storage_offset(), tensor.stride(), type_text(tensor)


def _memory_of(tensor: object) -> int | None:
    is_dense = isinstance(tensor, torch.Tensor) and tensor.layout == torch.strided
    return tensor.untyped_storage()._cdata if is_dense else None  # type: ignore[attr-defined]


def _describe_module(module: torch.nn.Module, call: object) -> Described:
    entry = getattr(call, "__name__", "forward") if call is not module else "forward"
    with EXPORT_LOCK:
        inventory = Inventory(module, entry)
    description = _native.Architecture("module")
    description.state = list(inventory.state.items())
    description.traits = list(inventory.traits.items())
    description.in_training = inventory.in_training
    description.interpreter = sys.implementation.cache_tag
    return description, inventory.tensors


def _describe_program(program: ExportedProgram) -> Described:
    """A program is a graph already, so each of its nodes is compared."""
    held = {**program.constants, **program.state_dict}
    tensors = {name: each for name, each in held.items() if isinstance(each, torch.Tensor)}
    description = _native.Architecture("program")
    description.state = [(name, type_text(each)) for name, each in program.state_dict.items()]
    targets = {
        spec.arg.name: spec.target
        for spec in program.graph_signature.input_specs
        if spec.kind is not InputKind.USER_INPUT
    }
    traits = [(f"the source of {name}", str(target)) for name, target in targets.items()]
    # Checks of metadata name the device, which makes no other model.
    nodes = [node for node in all_nodes(program) if node.op in ("call_function", "output")]
    nodes = [node for node in nodes if "_assert_tensor_metadata" not in operator_key(node.target)]
    for index, node in enumerate(nodes):
        name = "the result" if node.op == "output" else operator_key(node.target)
        named = {key: value for key, value in sorted(node.kwargs.items()) if key != "device"}
        traits.append((f"node {index}", f"{name}{list(node.args)}{named or ''}"))
    description.traits = traits
    return description, tensors
