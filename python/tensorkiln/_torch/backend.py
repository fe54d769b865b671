"""The backend of `torch.compile`, which hands over each stretch between graph breaks."""

import contextvars
import functools
import threading
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch.fx import GraphModule, Interpreter, Node

from tensorkiln._api import compile
from tensorkiln._engine import Engine
from tensorkiln._errors import InputError, UnsupportedError
from tensorkiln._log import Log
from tensorkiln._options import FilePath, expect_choice, expect_precision, make_options
from tensorkiln._shapes import Dim
from tensorkiln._torch.backend_sizes import DynamicSizes
from tensorkiln._torch.origins import TRACED_PLACE, Place

_OPTIONS = ("precision", "check", "tune", "threads", "workspace", "cache_dir", "strict_nan")
# The engines that one graph keeps, for different shapes or frozen weights.
_MOST_ENGINES = 32
# Floats are built in. Beyond this many sets of them, building would cost more than it gains.
_MOST_FLOAT_SETS = 8


def compile_graph(
    graph: GraphModule,
    examples: Sequence[Any],
    *,
    options: Mapping[str, Any] | None = None,
    mode: str | None = None,
) -> Callable[..., Any]:
    if mode not in (None, "default"):
        raise InputError(f"the backend has no modes, but takes options; got mode={mode!r}")
    for name in options or {}:
        expect_choice("an option", name, *_OPTIONS, "log_level", "freeze_weights")
    # A bad value must show now: later it would pass for a graph that cannot be compiled.
    checked = {name: value for name, value in (options or {}).items() if name in _OPTIONS}
    _check_values(**checked)
    return _Subgraph(graph, examples, dict(options or {})).run


def _check_values(
    precision: str | None = None,
    tune: str = "auto",
    threads: int | None = None,
    workspace: int | None = None,
    cache_dir: FilePath | None = None,
    **flags: bool,
) -> None:
    expect_precision(precision)
    if precision == "int8":
        raise InputError("int8 needs calibration, which tk.compile takes and torch.compile cannot")
    make_options(
        target="auto",
        device=None,
        tune=tune,
        threads=threads,
        workspace=workspace,
        cache_dir=cache_dir,
        log=Log(None),
    )


class _Subgraph:
    """Builds an engine for each shape, or range of shapes, on first use."""

    def __init__(
        self, graph: GraphModule, examples: Sequence[Any], options: dict[str, Any]
    ) -> None:
        freeze = options.pop("freeze_weights", False)
        self._graph = graph
        self._options = options
        self._log = Log(options.get("log_level"))
        self._floats = [index for index, node in enumerate(_arguments(graph)) if _is_float(node)]
        self._float_sets: set[str] = set()
        tensors = [
            index
            for index, each in enumerate(examples)
            if isinstance(each, torch.Tensor) and index not in self._floats
        ]
        self._frozen = [index for index in tensors if freeze and _is_weight(examples[index])]
        self._inputs = [index for index in tensors if index not in self._frozen]
        self._obstacle = _obstacle(graph)
        self._sizes = DynamicSizes(list(map(_example, _arguments(graph))), self._inputs)
        self._axis_orders = [_axis_order(_example(node)) for node in _results(graph)]
        # With each engine its frozen weights, so that no others can take their addresses.
        self._engines: dict[Hashable, tuple[Engine | None, list[torch.Tensor]]] = {}
        self._warnings: set[str] = set()
        self._lock = threading.Lock()

    def run(self, *args: Any) -> Any:
        if self._obstacle:
            self._warn(self._obstacle)
        elif (engine := self._engine_for(args)) is not None:
            try:
                results = engine(*(args[index] for index in self._inputs))
            except InputError as error:
                self._warn(str(error))
            else:
                return tuple(map(_laid_out, results, self._axis_orders))
        return self._graph(*args)

    def _engine_for(self, args: Sequence[Any]) -> Engine | None:
        """One for a range around these sizes, or if the graph allows none, for them alone."""
        ranges = self._sizes.ranges_around(args)
        floats = self._floats_in(args)
        with self._lock:
            if floats not in self._float_sets and len(self._float_sets) == _MOST_FLOAT_SETS:
                self._warn("a float that it uses keeps changing; pass it as a tensor")
                return None
            self._float_sets.add(floats)
            return (self._cached(args, ranges) if ranges else None) or self._cached(args, {})

    def _floats_in(self, args: Sequence[Any]) -> str:
        """As text, in which NaN equals itself."""
        return repr([args[index].item() for index in self._floats])

    def _cached(self, args: Sequence[Any], ranges: Mapping[str, Dim]) -> Engine | None:
        weights = [args[index] for index in self._frozen]
        key = (
            self._floats_in(args),
            *self._sizes.describe(args, ranges),
            *((each.data_ptr(), 0 if each.is_inference() else each._version) for each in weights),
        )
        entry = self._engines.pop(key, None)
        if entry is None:
            engine = contextvars.copy_context().run(self._build, args, ranges)
            entry = engine, [each.detach() for each in weights]
        self._engines[key] = entry
        if len(self._engines) > _MOST_ENGINES:
            del self._engines[next(iter(self._engines))]
        return entry[0]

    def _build(self, args: Sequence[Any], ranges: Mapping[str, Dim]) -> Engine | None:
        fixed = [each.detach() if isinstance(each, torch.Tensor) else each for each in args]
        for index in self._floats:  # It answers `item` as the tensor does, but export sees no data.
            fixed[index] = np.float64(args[index].item())

        def model(*tensors: torch.Tensor) -> Any:
            given = dict(zip(self._inputs, tensors, strict=True))
            filled = [given.get(*pair) for pair in enumerate(fixed)]
            return _Replay(self._graph).run(*self._sizes.with_own_sizes(filled, ranges))

        described = self._sizes.describe(args, ranges)
        shapes = {place: described[index] for place, index in enumerate(self._inputs)}
        examples = tuple(args[index] for index in self._inputs)
        try:
            return compile(model, examples, shapes=shapes if ranges else None, **self._options)
        except (UnsupportedError, InputError) as error:
            if ranges:
                self._log("info", f"Each shape at {self._place} gets its own engine\n  {error}")
            else:
                self._warn(str(error))
            return None

    @functools.cached_property
    def _place(self) -> Place:
        steps = (node for node in self._graph.graph.nodes if node.op.startswith("call_"))
        return next((place for place in map(Place.of_node, steps) if place.file), Place())

    def _warn(self, reason: str) -> None:
        if reason not in self._warnings:
            self._warnings.add(reason)
            self._log("warning", f"PyTorch runs the part that starts at {self._place}\n  {reason}")


class _Replay(Interpreter):
    """Runs the graph, and tells the capture which of the user's lines each node stands for."""

    def __init__(self, graph: GraphModule) -> None:
        super().__init__(graph)
        self.extra_traceback = False

    def run_node(self, n: Node) -> Any:
        if n.target is torch._C._set_grad_enabled:  # No result needs gradients.
            return None
        TRACED_PLACE.set(Place.of_node(n))
        return super().run_node(n)


def _is_weight(tensor: torch.Tensor) -> bool:
    return isinstance(tensor, torch.nn.Parameter) or hasattr(tensor, "_dynamo_static_input_type")


def _is_float(argument: Node) -> bool:
    """PyTorch passes a float that may change as a tensor, from which the graph reads it."""
    is_wrapped = getattr(argument.meta.get("grapharg"), "pass_arg_as_tensor", False)
    return is_wrapped and {user.target for user in argument.users} == {"item"}


def _example(node: object) -> Any:
    return node.meta.get("example_value") if isinstance(node, Node) else node


def _arguments(graph: GraphModule) -> list[Node]:
    return [node for node in graph.graph.nodes if node.op == "placeholder"]


def _results(graph: GraphModule) -> list[Any]:
    results: Any = graph.graph.output_node().args[0]
    return list(results)


def _obstacle(graph: GraphModule) -> str:
    """What the code around the graph relies on, and an engine would not do."""
    nodes = graph.graph.nodes
    if any(node.op == "get_attr" and torch.is_tensor(_example(node)) for node in nodes):
        return "it holds tensors whose later changes could not be seen"
    if torch.is_autocast_enabled("cpu") or torch.is_autocast_enabled("cuda"):
        return "it is under autocast; give the option 'precision' instead"
    modes = [node.args[0] for node in nodes if node.target is torch._C._set_grad_enabled]
    if modes and (modes[-1] != torch.is_grad_enabled() or any(modes[:-1])):
        return "it switches gradients on or off"

    def storages(nodes: Sequence[Any]) -> list[int]:
        tensors = filter(torch.is_tensor, map(_example, nodes))
        return [each.untyped_storage()._cdata for each in tensors if each.layout == torch.strided]

    results = storages(_results(graph))
    if len(set(results) - set(storages(_arguments(graph)))) < len(results):
        return (
            "a result shares memory with an input or another result, which a later write would show"
        )
    if _needs_gradients(graph):
        return "it needs gradients; for inference, call it under torch.no_grad()"
    return ""


def _needs_gradients(graph: GraphModule) -> bool:
    """PyTorch hands the graph over again if the mode or an input's `requires_grad` changes."""
    inputs = filter(torch.is_tensor, map(_example, _arguments(graph)))
    written = [each for each in inputs if each.grad_fn is not None and each._version]
    results = filter(torch.is_tensor, map(_example, _results(graph)))
    return any(each.requires_grad for each in [*results, *written])


def _axis_order(example: object) -> list[int] | None:
    """From the outermost axis in memory to the innermost; None for row-major."""
    if not isinstance(example, torch.Tensor) or example.layout != torch.strided:
        return None

    def hint(size: Any) -> int:
        return int(size.node.hint or 0) if isinstance(size, torch.SymInt) else int(size)

    order = sorted(range(example.ndim), key=lambda axis: -hint(example.stride(axis)))
    long_axes = [axis for axis in order if hint(example.shape[axis]) != 1]
    return None if long_axes == sorted(long_axes) else order


def _laid_out(result: Any, order: list[int] | None) -> Any:
    """With the strides that PyTorch would give, on which a later `view` may depend."""
    if order is None:
        return result
    empty = torch.empty_permuted(result.shape, order, dtype=result.dtype, device=result.device)
    return empty.copy_(result)
