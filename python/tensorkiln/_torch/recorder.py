"""Watches a model while it is exported, and labels each node with the user's call.

The stack traces of `torch.export` keep only frames named `forward`, so they would lose a helper
function. A function mode sees every call with the whole stack.
"""

import contextlib
import inspect
import threading
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any

import torch
from torch.fx.experimental.proxy_tensor import get_proxy_mode
from torch.overrides import TorchFunctionMode

from tensorkiln._torch.indices import index_by_numbers
from tensorkiln._torch.origins import TRACED_PLACE, Origin, Place, is_users, label
from tensorkiln._torch.size_stand_ins import call_with_varying_sizes
from tensorkiln._torch.spelling import function_name, module_name, operator_name
from tensorkiln._torch.stand_ins import stand_in_for
from tensorkiln._torch.value_reads import ValueReads

_DROPOUTS = {
    getattr(torch.nn.functional, name)
    for name in ("dropout", "dropout1d", "dropout2d", "dropout3d", "alpha_dropout")
}


class Recorder(TorchFunctionMode):
    def __init__(self, model: torch.nn.Module | None, caller: Place) -> None:
        super().__init__()
        self.origins: list[Origin] = []
        # By their attributes, which the stand-ins that export makes for modules share.
        self._paths = (
            {id(vars(part)): path for path, part in model.named_modules()}
            if model is not None
            else {}
        )
        self._thread = threading.get_ident()
        # The call of a built-in module that the latest origin stands for.
        self._open_layer: FrameType | None = None
        # The place of calls with no frame of the user's in the model, as in a bare Sequential.
        self._caller = caller
        self._in_one_call = False
        #: For each `x.data = y`, which is not carried out: `x`, and a copy of `y`.
        self.rebindings: list[tuple[torch.Tensor, torch.Tensor]] = []
        self.value_reads = ValueReads()
        self.has_foreign_layers = False
        #: By the name of its node. Newer versions of PyTorch show the mode no branch and no loop.
        self.control_flow: dict[str, Place] = {}

    def record(self, call: Callable[[], Any]) -> Any:
        hook = torch.nn.modules.module.register_module_forward_pre_hook(self._note_identity)
        try:
            with self, self._noting_control_flow():
                return call()
        finally:
            hook.remove()
            self._open_layer = None

    @contextlib.contextmanager
    def _noting_control_flow(self) -> Iterator[None]:
        mode: Any = get_proxy_mode()
        create = mode.tracer.create_node

        def create_node(*args: Any, **kwargs: Any) -> Any:
            node = create(*args, **kwargs)
            if isinstance(node.target, torch._ops.HigherOrderOperator):
                self.control_flow[node.name] = TRACED_PLACE.get() or Place.of_caller()
            return node

        mode.tracer.create_node = create_node
        try:
            yield
        finally:
            del mode.tracer.create_node

    @contextlib.contextmanager
    def as_one_call(self, name: str) -> Iterator[None]:
        """What runs inside is recorded as one call of that name."""
        frames = list(_callers())
        user = next((frame for frame in frames if is_users(frame.f_code.co_filename)), None)
        modules = (module for module in map(_running_module, frames) if module is not None)
        self._add(name, next(modules, None), user)
        self._open_layer, self._in_one_call = None, True
        self.has_foreign_layers = True
        try:
            yield
        finally:
            self._in_one_call = False

    def __torch_function__(
        self,
        func: Callable[..., Any],
        types: object,
        args: tuple[Any, ...] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        # PyTorch reads the functions given to `cond` and `while_loop` with Dynamo first.
        mode = None if torch.compiler.is_dynamo_compiling() else get_proxy_mode()
        if mode is None:
            return func(*args, **(kwargs or {}))
        nodes = mode.tracer.graph.nodes
        last = next(iter(reversed(nodes)), None)
        if _is_data_attribute(func) and len(args) == 2:
            self.rebindings.append((args[0], args[1].clone()))
            result = None
        else:
            result = _call(func, args, kwargs or {})
        self.value_reads.note(func, (args, kwargs), result)

        added = []
        for node in reversed(nodes):
            if node is last:
                break
            added.append(node)
        # Asking for a size or a type is no step of the model.
        computes = any(
            not isinstance(node.meta.get("val"), torch.SymInt)
            or node.target is torch.ops.aten.item.default
            for node in added
        )
        if computes or isinstance(result, torch.Tensor):
            if not self._in_one_call:
                self._note_call(func, args)
            for node in added:
                label(node, len(self.origins) - 1)
        return result

    def _note_call(self, function: Callable[..., Any], args: tuple[Any, ...]) -> None:
        frames = list(_callers())
        user = next((frame for frame in frames if is_users(frame.f_code.co_filename)), None)
        inside = frames[: frames.index(user)] if user else frames
        layer = next((frame for frame in inside if _running_module(frame) is not None), None)
        if layer is not None and layer is self._open_layer:
            return
        name = module_name(_running_module(layer)) if layer else None
        self._open_layer = layer if name else None
        if name is None:
            name = function_name(function)
            name = (user and operator_name(user, name, args)) or name
        modules = (module for module in map(_running_module, frames) if module is not None)
        self._add(name, next(modules, None), user)

    def _note_identity(self, module: torch.nn.Module, args: object) -> None:
        """`nn.Identity` calls nothing, so the mode never sees it."""
        if (
            not torch.compiler.is_dynamo_compiling()
            and threading.get_ident() == self._thread
            and type(module).forward is torch.nn.Identity.forward
        ):
            user = next((frame for frame in _callers() if is_users(frame.f_code.co_filename)), None)
            self._open_layer = None
            self._add("torch.nn.Identity.forward", module, user)

    def _add(self, name: str, module: torch.nn.Module | None, user: FrameType | None) -> None:
        path = "" if module is None else self._paths.get(id(vars(module)), "")
        place = (
            Place.at(user.f_code.co_filename, user.f_lineno, user.f_code.co_name)
            if user
            else TRACED_PLACE.get() or self._caller
        )
        self.origins.append(Origin(name, path, place))


def _call(function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    # Export takes an idle dropout for a copy, and would lose a later write through it.
    if function in _DROPOUTS and not kwargs.get("training", True):
        return args[0]
    # It loses track of `x.data` altogether.
    if _is_data_attribute(function) and len(args) == 1:
        return args[0].detach()
    result = call_with_varying_sizes(function, args, kwargs)
    if result is None:
        result = stand_in_for(index_by_numbers(function, args), args)(*args, **kwargs)
    # For other strides this would be a copy, so it must leave a node that says so.
    may_copy = function is torch.Tensor.contiguous or "memory_format" in kwargs
    if may_copy and args and result is args[0]:
        return result.reshape(result.shape)
    return result


def _is_data_attribute(function: Callable[..., Any]) -> bool:
    return getattr(function, "__self__", None) is torch.Tensor.data


def _callers() -> Iterator[FrameType]:
    """The stack, from here out to where the model was called."""
    frame = inspect.currentframe()
    while frame is not None and frame.f_code is not Recorder.record.__code__:
        yield frame
        frame = frame.f_back


def _running_module(frame: FrameType) -> torch.nn.Module | None:
    module = frame.f_locals.get("self") if frame.f_code.co_name == "forward" else None
    return module if isinstance(module, torch.nn.Module) else None
