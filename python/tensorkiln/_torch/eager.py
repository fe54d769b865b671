"""Exports a module or a function."""

import contextlib
import inspect
import operator
import traceback
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any, cast

import torch
from torch.fx import Node
from torch.fx.experimental.proxy_tensor import get_proxy_mode
from torch.fx.experimental.symbolic_shapes import GuardOnDataDependentSymNode

from tensorkiln._errors import Error, InputError, UnsupportedError
from tensorkiln._shapes import Axis, Ranges, Shapes
from tensorkiln._signature import Signature
from tensorkiln._torch.control import CONTROL_FLOW
from tensorkiln._torch.guards import GuardPlaces
from tensorkiln._torch.lowering import weight_writes
from tensorkiln._torch.nodes import operator_key
from tensorkiln._torch.origins import TRACED_PLACE, Origin, Place, label, origin_of
from tensorkiln._torch.ranges import export_for_ranges
from tensorkiln._torch.recorder import Recorder
from tensorkiln._torch.repetition import refuse_state
from tensorkiln._torch.source import Capture, Source, quietly
from tensorkiln._torch.stand_ins import true_results
from tensorkiln._torch.state import Changes, export_undone, path_of

_WAY_OUT = """\n  torch.compile(model, backend="tensorkiln") compiles the parts around it."""


class _Root(torch.nn.Module):
    """Takes and gives flat tensors, so that export need not know the model's containers."""

    def __init__(self, model: torch.nn.Module | None, body: Callable[..., Any]) -> None:
        super().__init__()
        self.model = model
        self._body = body

    def forward(self, tensors: list[torch.Tensor]) -> Any:
        return self._body(tensors)


class EagerSource(Source):
    def __init__(
        self, model: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> None:
        model = getattr(model, "_orig_mod", model)  # Inside the wrapper of torch.compile.
        owner = getattr(model, "__self__", model)
        self._model = model
        self._caller = Place.of_caller()
        self._module = owner if isinstance(owner, torch.nn.Module) else None
        if isinstance(model, torch.jit.ScriptModule | torch.jit.ScriptFunction):
            raise UnsupportedError(
                "TorchScript cannot be compiled; pass the module that it came from"
            )
        for path, part in self._module.named_modules() if self._module is not None else ():
            if isinstance(part, torch.jit.ScriptModule):
                raise UnsupportedError(
                    f"the model's '{path}' is TorchScript, which cannot be compiled; "
                    "put the module that it came from in its place"
                )
        if self._module is not None and any(
            map(torch.nn.parameter.is_lazy, self._module.parameters())
        ):
            raise InputError("the model has lazy weights that are not made yet; run it once first")
        super().__init__(_parameters_of(model), args, kwargs)

    def function(self) -> Callable[..., Any]:
        return self._model

    def module(self) -> torch.nn.Module | None:
        return self._module

    def original(self) -> object:
        return self._model

    @contextlib.contextmanager
    def capture(self, shapes: Shapes | None) -> Iterator[tuple[Capture, Ranges]]:
        ranges: Ranges
        if shapes is None:
            # Copies, because export takes one tensor given twice for one input.
            capture, ranges = self.export([tensor.clone() for tensor in self.tensors], ()), {}
        else:
            capture, ranges = export_for_ranges(self, self.export, shapes)
        # A model that writes its tensors is refused later, and must not be run.
        if capture.changed and not capture.assignments and not any(weight_writes(capture.program)):
            capture.drifting = refuse_state(self, capture.changed, capture.has_leaked)
        yield capture, ranges

    def export(self, tensors: list[torch.Tensor], varying: Collection[Axis]) -> Capture:
        recorder = Recorder(self._module, self._caller)
        described: list[tuple[Signature, list[str]]] = []
        assignments: list[tuple[Node | None, str]] = []
        changes = Changes()
        guards = GuardPlaces()

        def body(fakes: list[torch.Tensor]) -> list[torch.Tensor]:
            nonlocal changes
            with export_undone(self._model) as changes, guards.watching(fakes, varying):
                try:
                    result = recorder.record(lambda: self.call(self._model, fakes))
                except GuardOnDataDependentSymNode as error:
                    # If export saw this error, it would print the graph so far.
                    raise _explain(error, self._caller) from error
            for name, old, new in changes.replaced:
                # An attribute that is never read, such as a kept activation, is no state.
                was = _node_of(old)
                if was is not None and was.users:
                    assignments.append((_node_of(new), name))
            for old, new in recorder.rebindings:
                node, path = _node_of(new), path_of(old, self._model)
                if path is None:
                    place = recorder.origins[origin_of(node)].place if node else self._caller
                    raise UnsupportedError(
                        f"export cannot follow an assignment to .data, at {place}"
                    )
                assignments.append((node, path))
            signature, flat = self.describe_result(result)
            described.append((signature, flat.names))
            return flat.tensors

        dynamic = [
            {axis: torch.export.Dim.AUTO for position, axis in varying if position == index}
            for index in range(len(tensors))
        ]
        try:
            with quietly(), torch.no_grad(), _plain_pool_sizes(), true_results():
                program = torch.export.export(
                    _Root(self._module, body),
                    (tensors,),
                    dynamic_shapes=(dynamic,) if varying else None,
                    strict=False,
                )
        except Error:
            raise
        except Exception as error:
            raise _explain(error, self._caller) from error
        for node in program.graph.nodes:
            if origin_of(node) < 0 and operator_key(node.target) in CONTROL_FLOW:
                label(node, len(recorder.origins))
                place = recorder.control_flow.get(node.name) or Place.of_node(node)
                recorder.origins.append(Origin(operator_key(node.target), "", place))
        return Capture(
            program,
            recorder.origins,
            *described[-1],
            weight_prefix="model.",
            assignments=assignments,
            read_tensors=recorder.value_reads.read,
            has_foreign_layers=recorder.has_foreign_layers,
            asked_at=guards.asked_at,
            fixed_at=guards.fixed_at,
            changed=changes.paths(),
            has_leaked=changes.has_leaked,
        )


def _node_of(tensor: object) -> Node | None:
    """The node that stands for a tensor in the graph being traced, if it is in it."""
    mode: Any = get_proxy_mode()
    if mode is None or not isinstance(tensor, torch.Tensor):
        return None
    slot = mode.tracer.tensor_tracker.get(tensor)
    if slot is not None:
        return cast(Node, slot.proxy.node)
    # A plain tensor attribute enters the graph where it is read.
    reads = mode.tracer.graph.find_nodes(op="get_attr")
    return next((node for node in reads if _attribute(mode.tracer.root, node) is tensor), None)


def _attribute(root: object, node: Node) -> object:
    return operator.attrgetter(str(node.target))(root)


def _explain(error: Exception, caller: Place) -> Error:
    """Tells a fault in the model or its examples from a limit of export."""
    reason = str(error).strip().partition("\n")[0]
    place = Place.of_failure(error.__traceback__) or TRACED_PLACE.get() or caller
    if "DataDependent" in type(error).__name__:
        return UnsupportedError(
            f"a branch or a size depends on a tensor's values, at {place}"
            + _WAY_OUT * (TRACED_PLACE.get() is None)
        )
    codes = [frame.f_code for frame, _ in traceback.walk_tb(error.__traceback__)]
    is_limit = (
        Recorder.record.__code__ not in codes
        or type(error).__module__.startswith("torch")
        or isinstance(error, NotImplementedError)
        or any(words in reason for words in ("tensor subclasses", "FakeTensor", "data pointer"))
    )
    detail = f"at {place}\n  {type(error).__name__}: {reason}"
    if is_limit:
        return UnsupportedError(f"PyTorch cannot export the model, {detail}")
    return InputError(f"the model fails on the example inputs, {detail}")


@contextlib.contextmanager
def _plain_pool_sizes() -> Iterator[None]:
    """PyTorch's rule for a pool's size tests a remainder, which would pin a range to even sizes.

    The test only makes a division round down, as `//` does anyway.
    """
    rules: Any = torch._meta_registrations
    own = getattr(rules, "div_rtn", None)
    rules.div_rtn = operator.floordiv
    try:
        yield
    finally:
        rules.div_rtn = own


def _parameters_of(model: Callable[..., Any]) -> inspect.Signature:
    try:
        return inspect.signature(model.forward if isinstance(model, torch.nn.Module) else model)
    except ValueError:  # A built-in function, such as torch.relu.
        return inspect.signature(lambda *args, **kwargs: None)
