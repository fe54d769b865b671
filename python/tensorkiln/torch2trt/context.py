"""Runs users' `@tensorrt_converter` functions.

The module first runs on its real examples, where each converter builds layers for its call. While
the module is exported, those layers are then run in place of the calls, in the same order.
"""

import contextlib
import dataclasses
import functools
import importlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

import torch
from torch.overrides import TorchFunctionMode, _get_current_function_mode
from torch.utils import _pytree as pytree

from tensorkiln._errors import Error, UnsupportedError
from tensorkiln._torch.origins import Place
from tensorkiln._torch.recorder import Recorder
from tensorkiln._torch.source import EXPORT_LOCK
from tensorkiln._torch.state import state_restored
from tensorkiln.torch2trt.layers import ITensor
from tensorkiln.torch2trt.network import Network

_Function = TypeVar("_Function", bound=Callable[..., Any])


@dataclasses.dataclass(frozen=True)
class _Hook:
    name: str
    owner: object
    attribute: str
    converter: Callable[..., Any]
    is_real: bool


CONVERTERS: dict[str, _Hook] = {}


def tensorrt_converter(
    method: Any, is_real: bool = True, enabled: bool = True, imports: Sequence[str] = ()
) -> Callable[[_Function], _Function]:
    """Registers `function(ctx)` for a function or a method, or its dotted name, if that exists."""

    def register(converter: _Function) -> _Function:
        if not enabled:
            return converter
        name = method if isinstance(method, str) else _name_of(method)
        owner, attribute = _owner_of(name), name.rpartition(".")[2]
        if hasattr(owner, attribute):
            CONVERTERS[name] = _Hook(name, owner, attribute, converter, is_real)
        return converter

    return register


def _name_of(method: Any) -> str:
    name: str = method.__name__
    for prefix, owner in (
        ("torch", torch),
        ("torch.Tensor", torch.Tensor),
        ("torch.nn.functional", torch.nn.functional),
    ):
        if getattr(owner, name, None) is method:
            return f"{prefix}.{name}"
    if "<locals>" in method.__qualname__:
        raise UnsupportedError(
            f"{method.__qualname__} is local, so its calls cannot be intercepted"
        )
    return f"{method.__module__}.{method.__qualname__}"


def _owner_of(name: str) -> object:
    parts = name.split(".")[:-1]
    for count in range(len(parts), 0, -1):
        with contextlib.suppress(ImportError):
            owner: object = importlib.import_module(".".join(parts[:count]))
            for part in parts[count:]:
                owner = getattr(owner, part, None)
            return owner
    raise RuntimeError(f"no part of '{name}' is a module that can be imported")


@dataclasses.dataclass(frozen=True)
class _Call:
    """The layers for one call. Tensors are counted in the order of the flattened arguments."""

    name: str
    arguments: list[ITensor]
    #: By the place of each argument that the call writes, its new value.
    writes: dict[int, ITensor]
    #: The result, with the place of an argument or a layer's output for each tensor.
    result: Any


@dataclasses.dataclass(frozen=True)
class _Returned:
    argument: int | None
    value: ITensor
    dtype: torch.dtype


class _ExampleRun(TorchFunctionMode):
    """Like the capture's recorder, it is the current mode except inside PyTorch's own functions."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return func(*args, **(kwargs or {}))


class _FreezeGuard(TorchFunctionMode):
    """Stops a converter from making a constant of what depends on the call's inputs."""

    _READS = frozenset(
        {"numpy", "__array__", "item", "tolist", "as_tensor", "__bool__", "__float__", "__int__"}
    )
    _FROM_SHAPE = ("_like", "new_")

    def __init__(self, varying: Sequence[torch.Tensor]) -> None:
        super().__init__()
        self._varying = {id(each): each for each in varying}

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = getattr(func, "__name__", "")
        varies = any(id(each) in self._varying for each in _tensors((args, kwargs)))
        if varies and name in self._READS:
            raise UnsupportedError("it would freeze values that depend on the call's inputs")
        result = func(*args, **(kwargs or {}))
        if varies and not any(part in name for part in self._FROM_SHAPE):
            self._varying.update({id(each): each for each in _tensors(result)})
        return result


def _tensors(value: object) -> list[Any]:
    return [leaf for leaf in pytree.tree_leaves(value) if isinstance(leaf, torch.Tensor)]


class ConversionContext:
    """The `ctx` that a converter is given."""

    def __init__(self, module: object, torch2trt_kwargs: Mapping[str, Any]) -> None:
        self.torch2trt_kwargs = dict(torch2trt_kwargs)
        self.network = Network(torch.device("cpu"))
        self.method_args: tuple[Any, ...] = ()
        self.method_kwargs: dict[str, Any] = {}
        self.method_return: Any = None
        self.method_str = ""
        self.lock = False
        self._module = module if isinstance(module, torch.nn.Module) else None
        self._function: Any = module
        self._calls: list[_Call] = []
        self._replay: tuple[Recorder | None, Iterator[_Call]] = None, iter(())

    @contextlib.contextmanager
    def converting(self, examples: Sequence[Any]) -> Iterator[None]:
        """Inside, a capture of the module has layers in place of the calls that have converters."""
        with EXPORT_LOCK, contextlib.ExitStack() as hooks:
            for hook in list(CONVERTERS.values()):
                hooks.enter_context(self._installed(hook))
            if CONVERTERS:
                self._run(examples)
            yield

    def _run(self, examples: Sequence[Any]) -> None:
        with torch.inference_mode(False), torch.no_grad(), state_restored(self._module):
            copies = pytree.tree_map_only(torch.Tensor, torch.clone, tuple(examples))
            self.network = Network(next((x.device for x in _tensors(copies)), torch.device("cpu")))
            buffers = [] if self._module is None else list(self._module.buffers())
            saved = [buffer.clone() for buffer in buffers]
            try:
                with _ExampleRun():
                    self._function(*copies)
            finally:
                for buffer, before in zip(buffers, saved, strict=True):
                    if not torch.equal(buffer, before):
                        buffer.copy_(before)

    @contextlib.contextmanager
    def _installed(self, hook: _Hook) -> Iterator[None]:
        original = getattr(hook.owner, hook.attribute)
        own = vars(hook.owner).get(hook.attribute)

        @functools.wraps(original)
        def intercept(*args: Any, **kwargs: Any) -> Any:
            mode = _get_current_function_mode()  # type: ignore[no-untyped-call]
            if not self.lock and isinstance(mode, _ExampleRun):
                return self._convert(hook, original, args, kwargs)
            if not self.lock and hook.is_real and isinstance(mode, Recorder):
                with self._locked(), mode.as_one_call(hook.name):
                    return self._run_layers(mode, hook, (args, kwargs))
            return original(*args, **kwargs)

        is_static = isinstance(own, staticmethod | classmethod)
        setattr(hook.owner, hook.attribute, staticmethod(intercept) if is_static else intercept)
        try:
            yield
        finally:
            if own is None:
                delattr(hook.owner, hook.attribute)
            else:
                setattr(hook.owner, hook.attribute, own)

    @contextlib.contextmanager
    def _locked(self, lock: bool = True) -> Iterator[None]:
        before, self.lock = self.lock, lock
        try:
            yield
        finally:
            self.lock = before

    def _convert(self, hook: _Hook, original: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        place = Place.of_caller()
        tensors = _tensors((args, kwargs))
        with self._locked():
            by_tensor = {id(each): ITensor(each.detach().clone()) for each in tensors}
            versions = [_version(each) for each in tensors]
        with self._locked(hook.is_real):
            result = original(*args, **kwargs)
        self.method_args, self.method_kwargs = args, kwargs
        self.method_return, self.method_str = result, hook.name
        weights = set(
            map(id, self._module.state_dict(keep_vars=True).values() if self._module else ())
        )
        with self._locked():
            for each in tensors:
                each._trt = by_tensor[id(each)]
            try:
                with _FreezeGuard(
                    [each for each in [*tensors, *_tensors(result)] if id(each) not in weights]
                ):
                    hook.converter(self)
                if hook.is_real:
                    written = [
                        _version(each) != was for each, was in zip(tensors, versions, strict=True)
                    ]
                    arguments = [by_tensor[id(each)] for each in tensors]
                    self._calls.append(self._describe(tensors, arguments, written))
            except Exception as error:
                reason = error if isinstance(error, Error) else f"{type(error).__name__}: {error}"
                raise UnsupportedError(
                    f"the converter of {hook.name} failed for the call at {place}\n  {reason}"
                ) from error
            finally:
                for each in [*tensors, *_tensors((result, self.method_return))]:
                    vars(each).pop("_trt", None)
        return self.method_return

    def _describe(self, tensors: list[Any], arguments: list[ITensor], written: list[bool]) -> _Call:
        def layer_for(tensor: Any) -> ITensor:
            value = getattr(tensor, "_trt", None)
            if not isinstance(value, ITensor):
                raise UnsupportedError("it must set _trt on each tensor that the call gives")
            if not value.arguments() <= set(arguments):
                raise UnsupportedError("it uses a _trt from another call")
            if value.shape != tuple(tensor.shape):
                raise UnsupportedError(
                    f"its shape is {list(value.shape)}, and PyTorch's {list(tensor.shape)}"
                )
            return value

        def returned(tensor: Any) -> _Returned:
            value = layer_for(tensor)
            places = (at for at, each in enumerate(tensors) if each is tensor)
            place = next((at for at in places if written[at] or value is arguments[at]), None)
            return _Returned(place, value, tensor.dtype)

        if any(isinstance(leaf, int | float) for leaf in pytree.tree_leaves(self.method_return)):
            raise UnsupportedError("it would freeze a number that the call gives")
        writes = {at: layer_for(each) for at, each in enumerate(tensors) if written[at]}
        if any(value is arguments[at] for at, value in writes.items()):
            raise UnsupportedError("it must set _trt on each argument that the call writes")
        result = pytree.tree_map_only(torch.Tensor, returned, self.method_return)
        return _Call(self.method_str, arguments, writes, result)

    def _run_layers(self, recorder: Recorder, hook: _Hook, arguments: object) -> Any:
        if any(
            isinstance(leaf, torch.SymInt | torch.SymFloat)
            for leaf in pytree.tree_leaves(arguments)
        ):
            raise UnsupportedError(
                f"the converter of {hook.name} would freeze a size that varies, "
                f"at {Place.of_caller()}"
            )
        tensors = _tensors(arguments)
        if self._replay[0] is not recorder:  # A range is exported several times.
            self._replay = recorder, iter(self._calls)
        call = next(self._replay[1], None)
        if call is None or (call.name, len(call.arguments)) != (hook.name, len(tensors)):
            raise UnsupportedError(f"the model calls {hook.name} otherwise than on its examples")
        # The layers read the arguments as they were before any write.
        values = [each.clone() for each in tensors] if call.writes else tensors
        known = dict(zip(call.arguments, values, strict=True))
        for place, value in call.writes.items():
            tensors[place].copy_(value.evaluate(known))

        def give(returned: _Returned) -> Any:
            if returned.argument is not None:
                return tensors[returned.argument]
            return returned.value.evaluate(known).to(returned.dtype)

        return pytree.tree_map_only(_Returned, give, call.result)


def _version(tensor: torch.Tensor) -> int:
    return 0 if tensor.is_inference() else int(tensor._version)
