"""Exports a model for ranges of sizes."""

import dataclasses
import functools
from collections.abc import Collection, Mapping
from typing import Any

import torch
from torch.export import ExportedProgram
from torch.fx.experimental.symbolic_shapes import free_unbacked_symbols

from tensorkiln._errors import Error, InputError, UnsupportedError
from tensorkiln._shapes import Axis, Dim, Ranges, Shapes, parse_shapes
from tensorkiln._torch.nodes import all_nodes, named_arguments, operator_key, value_of
from tensorkiln._torch.proof import Export, Proof, input_sizes
from tensorkiln._torch.size_stand_ins import symbolic_roots
from tensorkiln._torch.sizes import expression_of
from tensorkiln._torch.source import Capture, Lowering, Source, examples_at


def export_for_ranges(source: Source, export: Export, shapes: Shapes) -> tuple[Capture, Ranges]:
    """The capture, and the ranges of the stated axes and of those that must equal them."""
    stated, inputs = parse_shapes(shapes, source.names, [tensor.shape for tensor in source.tensors])
    examples = {
        (position, axis): size
        for position, tensor in enumerate(source.tensors)
        for axis, size in enumerate(tensor.shape)
    }
    free = {axis: size for axis, size in examples.items() if axis[0] not in inputs}
    # Export fixes an axis whose example is 1, so those are traced at the range's next size.
    grown = {dim.name: dim.sizes()[1] for axis, dim in stated.items() if examples[axis] == 1}
    alike = [axis for axis, size in free.items() if size > 1 and size in map(examples.get, stated)]

    def attempt(followers: Ranges) -> tuple[Capture, Ranges]:
        nonlocal export
        ranges = stated | followers
        capture = export(examples_at(source, ranges, grown), [*ranges, *alike])
        if capture.fixed_at.keys() & stated.keys():
            # All threads see the change to `math`, so it is only made where it may help.
            export = symbolic_roots()(export)
            capture = export(examples_at(source, ranges, grown), [*ranges, *alike])
        return capture, _spread(source, capture, stated)

    try:
        capture, ranges = attempt({})
    except Error:
        # Perhaps other axes of size 1 have to grow with the stated ones.
        followers = {
            axis: dim
            for (_, index), dim in stated.items()
            for axis, size in free.items()
            if dim.name in grown and size == 1 and axis[1] == index
        }
        if not followers:
            raise
        capture, ranges = attempt(followers)
        if not followers.keys() <= ranges.keys():
            capture, ranges = attempt({axis: followers[axis] for axis in followers.keys() & ranges})
    if not ranges:
        return capture, ranges
    at = {dim.name: examples[axis] for axis, dim in stated.items()} | grown
    proof = Proof(source, export, ranges, capture, at)
    capture = proof.run()
    capture.has_proven_sizes = True
    _settle_squeezes(capture.program)
    if proof.rests_on_false_conditions():
        capture.check_lowered = functools.partial(
            _check_lowered, source, export, ranges, capture, proof.point()
        )
    return capture, ranges


def _check_lowered(
    source: Source,
    export: Export,
    ranges: Ranges,
    capture: Capture,
    at: Mapping[str, int],
    program: ExportedProgram,
    lower: Lowering,
) -> None:
    """PyTorch's decompositions believe the export's conditions, and may take short cuts."""

    def export_lowered(tensors: list[torch.Tensor], varying: Collection[Axis]) -> Capture:
        other = export(tensors, varying)
        _settle_squeezes(other.program)
        return dataclasses.replace(other, program=lower(other.program))

    lowered = dataclasses.replace(capture, program=program)
    Proof(source, export_lowered, ranges, lowered, at).run(may_change_export=False)


def _settle_squeezes(program: ExportedProgram) -> None:
    """Each drops only the axes that it did in export, which the proof has shown to be right."""
    for node in all_nodes(program):
        if operator_key(node.target).startswith("aten::squeeze."):
            x, result = value_of(node.args[0]), value_of(node)
            given = named_arguments(node).get("dim", list(range(x.ndim)))
            axes = (given if isinstance(given, list) else [given]) if x.ndim else []
            ones = [axis for axis in axes if expression_of(x.shape[axis]) == 1]
            varies = any(isinstance(x.shape[axis], torch.SymInt) for axis in axes)
            if varies and not free_unbacked_symbols(x) and x.ndim - len(ones) == result.ndim:
                node.target = torch.ops.aten.squeeze.dims if ones else torch.ops.aten.alias.default
                node.args, node.kwargs = (node.args[0], ones) if ones else node.args[:1], {}
                node.graph.owning_module.recompile()


def _spread(source: Source, capture: Capture, stated: Ranges) -> Ranges:
    """Gives each axis that export found equal to a stated one that one's range."""
    exprs = {axis: expression_of(size) for axis, size in input_sizes(capture).items()}
    dims: dict[Any, Dim] = {}
    for axis, dim in stated.items():
        if isinstance(exprs[axis], int):
            place = capture.fixed_at.get(axis)
            raise UnsupportedError(
                f"axis {axis[1]} of '{source.names[axis[0]]}' cannot have the range {dim}: "
                f"the model fixes it at {exprs[axis]}" + f", at {place}" * (place is not None)
            )
        first = dims.setdefault(exprs[axis], dim)
        if first.sizes() != dim.sizes():
            raise InputError(f"the model needs the axes {first} and {dim} to be equal")
    return {axis: dims[expr] for axis, expr in exprs.items() if expr in dims}
