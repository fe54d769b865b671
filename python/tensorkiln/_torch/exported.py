"""Takes a program that the user has exported."""

import contextlib
import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind, OutputKind
from torch.fx import Node
from torch.utils import _pytree as pytree

from tensorkiln._errors import FormatError, InputError, UnsupportedError
from tensorkiln._shapes import Dim, Ranges, Shapes, parse_shapes
from tensorkiln._structure import is_same_leaf, leaf_tree
from tensorkiln._torch.nodes import input_nodes, is_step, value_of
from tensorkiln._torch.origins import Origin, Place, label
from tensorkiln._torch.source import Capture, Source, quietly


def read_program(path: str) -> ExportedProgram:
    if not path.endswith(".pt2"):
        raise InputError(f"a model file must be a .pt2 file from torch.export.save; got '{path}'")
    if not Path(path).is_file():
        raise InputError(f"there is no file '{path}'")
    try:
        with quietly():
            return torch.export.load(path)
    except Exception as error:
        raise FormatError(f"PyTorch cannot read '{path}': {error}") from error


class ExportedSource(Source):
    def __init__(
        self, program: ExportedProgram, args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> None:
        self._program = program
        own_args, own_kwargs = _stated_arguments(program)
        names = _positional_names(program, len(own_args))
        parameters = inspect.Signature(
            [
                inspect.Parameter(name, inspect.Parameter.POSITIONAL_OR_KEYWORD)
                for name in [*names, *own_kwargs]
            ]
        )
        own = (own_args, own_kwargs)
        if not args and not kwargs:
            args, kwargs = program.example_inputs or own
        # The flat inputs must be in the program's order, however the examples were given.
        try:
            given = parameters.bind(*args, **kwargs).arguments
        except TypeError as error:
            raise InputError(
                f"the examples do not fit the program's parameters {parameters}: {error}"
            ) from error
        args, kwargs = [given[name] for name in names], {name: given[name] for name in own_kwargs}
        _check_examples(own, (tuple(args), kwargs))
        super().__init__(parameters, args, kwargs)

    def function(self) -> Callable[..., Any]:
        with quietly():
            return self._program.module()

    @contextlib.contextmanager
    def capture(self, shapes: Shapes | None) -> Iterator[tuple[Capture, Ranges]]:
        program = self._program
        results = zip(
            program.graph_signature.output_specs, program.graph.output_node().args[0], strict=True
        )
        leaves = [
            value_of(result) for spec, result in results if spec.kind is OutputKind.USER_OUTPUT
        ]
        signature, flat = self.describe_result(
            pytree.tree_unflatten(leaves, program.call_spec.out_spec)
        )
        ranges = self._ranges(shapes or {})

        steps = [node for node in program.graph.nodes if is_step(node)]
        own_meta = [node.meta for node in steps]
        try:
            for index, node in enumerate(steps):
                node.meta = dict(node.meta)
                label(node, index)
            yield Capture(program, [_origin(node) for node in steps], signature, flat.names), ranges
        finally:
            for node, meta in zip(steps, own_meta, strict=True):
                node.meta = meta

    def _ranges(self, shapes: Shapes) -> Ranges:
        """Those that are stated, and the program's own where they have an upper limit."""
        ranges, stated = parse_shapes(shapes, self.names, [tensor.shape for tensor in self.tensors])
        sizes = {
            (position, axis): size
            for position, node in enumerate(input_nodes(self._program))
            for axis, size in enumerate(node.meta["val"].shape)
        }
        exprs = {
            axis: size.node.expr for axis, size in sizes.items() if isinstance(size, torch.SymInt)
        }
        limits = self._program.range_constraints
        for axis, dim in ranges.items():
            allowed = limits.get(exprs.get(axis))
            # Export turns a lower limit of 0 or 1 into 2, though the program runs at 1.
            if allowed is None or dim.max > allowed.upper or max(dim.min, 2) < allowed.lower:
                exported = sizes[axis] if allowed is None else f"{allowed.lower}..{allowed.upper}"
                raise InputError(
                    f"axis {axis[1]} of '{self.names[axis[0]]}' was exported for {exported}; "
                    f"got {dim}"
                )
        by_symbol = {exprs[axis]: dim for axis, dim in ranges.items()}
        fixed = {expr for axis, expr in exprs.items() if axis[0] in stated and axis not in ranges}
        for axis, expr in exprs.items():
            if expr not in by_symbol and expr not in fixed and expr.is_Symbol:
                allowed = limits[expr]
                if allowed.lower < allowed.upper < 2**62:
                    name = f"{self.names[axis[0]]}_{axis[1]}"
                    by_symbol[expr] = Dim(name, max(int(allowed.lower), 1), int(allowed.upper))
            if expr in by_symbol:
                ranges.setdefault(axis, by_symbol[expr])
        return ranges


def _stated_arguments(program: ExportedProgram) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """Arguments of the structure that the program takes, with zeros for tensors."""
    placeholders = program.graph.find_nodes(op="placeholder")
    leaves = []
    for spec, node in zip(program.graph_signature.input_specs, placeholders, strict=True):
        if spec.kind is InputKind.USER_INPUT:
            value = node.meta.get("val")
            if isinstance(value, torch.Tensor):
                shape = [
                    size.node.hint or 2 if isinstance(size, torch.SymInt) else size
                    for size in value.shape
                ]
                leaves.append(torch.zeros((), dtype=value.dtype, device=value.device).expand(shape))
            elif hasattr(spec.arg, "value"):
                leaves.append(spec.arg.value)
            else:
                raise UnsupportedError(
                    f"the program's input '{node.name}' is no tensor and no constant"
                )
    args, kwargs = pytree.tree_unflatten(leaves, program.call_spec.in_spec)
    return args, kwargs


def _positional_names(program: ExportedProgram, count: int) -> list[str]:
    signature = program.module_call_graph[0].signature
    names = (signature and signature.forward_arg_names) or [f"arg{index}" for index in range(count)]
    return list(names[:count])


def _check_examples(own: object, given: object) -> None:
    own_leaves, own_tree = pytree.tree_flatten(own)
    leaves, tree = pytree.tree_flatten(given)
    if tree != own_tree:
        raise InputError(
            f"the examples must have the structure {pytree.treespec_pprint(own_tree)}; "
            f"got {pytree.treespec_pprint(tree)}"
        )
    for expected, leaf in zip(own_leaves, leaves, strict=True):
        if not isinstance(expected, torch.Tensor) and not is_same_leaf(leaf_tree(expected), leaf):
            raise InputError(
                f"the program was exported for the argument {expected!r}; got {leaf!r}"
            )


def _origin(node: Node) -> Origin:
    paths = [path for path, _ in node.meta.get("nn_module_stack", {}).values()]
    return Origin(str(node.target), paths[-1] if paths else "", Place.of_node(node))
