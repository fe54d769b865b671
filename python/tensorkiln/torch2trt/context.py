"""Runs users' `@tensorrt_converter` functions.

The module first runs at the ends of its ranges, to learn which sizes vary. It then runs on its
examples, where each converter builds layers for its call. While the module is exported, those
layers are run in place of the calls, in the same order.
"""

import contextlib
import inspect
import traceback
import warnings
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import torch
from torch.overrides import _get_current_function_mode

from tensorkiln._errors import Error, InputError, UnsupportedError
from tensorkiln._torch.eager import EagerSource
from tensorkiln._torch.origins import Place
from tensorkiln._torch.recorder import Recorder
from tensorkiln._torch.source import EXPORT_LOCK, Source
from tensorkiln._torch.state import buffers_restored, state_restored
from tensorkiln.torch2trt import trt
from tensorkiln.torch2trt.builder_config import BuilderConfig
from tensorkiln.torch2trt.calls import Call, Sighting, leaves_of, with_leaves
from tensorkiln.torch2trt.example_run import ExampleRun, tensors_in
from tensorkiln.torch2trt.layers import ITensor, Run
from tensorkiln.torch2trt.network import Network
from tensorkiln.torch2trt.registry import CONVERTERS, Hook
from tensorkiln.torch2trt.shape_wrapping import CURRENT_CONTEXT, IntWrapper
from tensorkiln.torch2trt.shapes import RangesByPlace, at_the_ends


class ConversionContext:
    """The `ctx` that a converter is given."""

    def __init__(self, module: object, torch2trt_kwargs: Mapping[str, Any]) -> None:
        self.torch2trt_kwargs = dict(torch2trt_kwargs)
        self.builder_config = BuilderConfig(self.torch2trt_kwargs)
        self.logger = trt.Logger(torch2trt_kwargs.get("log_level", trt.Logger.ERROR))
        self.input_names = torch2trt_kwargs.get("input_names")
        self.output_names = torch2trt_kwargs.get("output_names")
        self.network = Network(torch.device("cpu"))
        self.method_args: tuple[Any, ...] = ()
        self.method_kwargs: dict[str, Any] = {}
        self.method_return: Any = None
        self.method_str = ""
        self.lock = False
        self._function: Any = module
        self._module = module if isinstance(module, torch.nn.Module) else None
        self._paths: dict[Any, str] = {}
        self._weights: set[int] = set()
        if self._module is not None:
            self._paths = {part: path for path, part in self._module.named_modules()}
            self._weights = set(map(id, [*self._module.parameters(), *self._module.buffers()]))
        #: The calls at each end of the ranges, and while an end is run the list that is filled.
        self._ends: list[list[Sighting]] = []
        self._sightings: list[Sighting] | None = None
        self._calls: list[Call] = []
        self._replay: tuple[Recorder | None, Iterator[Call]] = None, iter(())

    def current_module(self) -> torch.nn.Module | None:
        return next(self._running_modules(), self._module)

    def current_module_name(self) -> str:
        return self._paths.get(self.current_module(), "")

    def current_device_type(self) -> Any:
        """What was asked for. No layer runs on a DLA."""
        chosen = self.torch2trt_kwargs.get("device_types") or {}
        default = self.torch2trt_kwargs.get("default_device_type", trt.DeviceType.GPU)
        return next((chosen[each] for each in self._running_modules() if each in chosen), default)

    def _running_modules(self) -> Iterator[torch.nn.Module]:
        for frame, _ in traceback.walk_stack(inspect.currentframe()):
            is_call = frame.f_code is torch.nn.Module._call_impl.__code__
            if is_call and frame.f_locals["self"] in self._paths:
                yield frame.f_locals["self"]

    @contextlib.contextmanager
    def converting(self, examples: Sequence[Any], ranges: RangesByPlace) -> Iterator[None]:
        """Inside, a capture of the module has layers in place of the calls that have converters."""
        with EXPORT_LOCK, contextlib.ExitStack() as hooks:
            for hook in list(CONVERTERS.values()):
                hooks.enter_context(hook.installed(self._intercept))
            if CONVERTERS:
                self._build_layers(EagerSource(self._function, examples, {}), ranges)
            yield

    def _build_layers(self, source: Source, ranges: RangesByPlace) -> None:
        for tensors in at_the_ends(source.tensors, ranges):
            self._sightings = []
            # If the model fails at an end, the capture will say so, with the sizes and the line.
            with contextlib.suppress(InputError):
                self._run(source, tensors)
                self._ends.append(self._sightings)
        self._sightings = None
        self.network = Network(next((x.device for x in source.tensors), torch.device("cpu")))
        self._run(source, source.tensors)
        precisions = {getattr(layer.precision, "name", None) for layer in self.network.layers}
        if "FLOAT" in precisions and self.torch2trt_kwargs.get("fp16_mode"):
            warnings.warn(
                "layer.precision has no effect: fp16_mode applies to the whole engine", stacklevel=5
            )

    def _run(self, source: Source, tensors: list[torch.Tensor]) -> None:
        with torch.inference_mode(False), torch.no_grad(), state_restored(self._module):
            copies = [each.clone() for each in tensors]
            try:
                with buffers_restored(self._module), ExampleRun(copies):
                    source.call(source.function(), copies)
            except Error:
                raise
            except Exception as error:
                place = Place.of_failure(error.__traceback__) or Place.of_caller()
                raise InputError(
                    f"the model fails on the example inputs, at {place}\n"
                    f"  {type(error).__name__}: {error}"
                ) from error

    def _intercept(self, hook: Hook, original: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        mode = _get_current_function_mode()  # type: ignore[no-untyped-call]
        if not self.lock and isinstance(mode, ExampleRun):
            if self._sightings is None:
                return self._convert(mode, hook, original, args, kwargs)
            if hook.is_real:
                with self._locked():
                    self._sightings.append(Sighting.of(hook.name, leaves_of((args, kwargs))))
                    result = original(*args, **kwargs)
                    self._sightings[-1].result_shapes.extend(x.shape for x in tensors_in(result))
                return result
        if not self.lock and hook.is_real and isinstance(mode, Recorder):
            with self._locked(), mode.as_one_call(hook.name):
                return self._run_layers(mode, hook, leaves_of((args, kwargs)))
        return original(*args, **kwargs)

    @contextlib.contextmanager
    def _locked(self, lock: bool = True) -> Iterator[None]:
        before, self.lock = self.lock, lock
        try:
            yield
        finally:
            self.lock = before

    def _convert(self, mode: ExampleRun, hook: Hook, original: Any, args: Any, kwargs: Any) -> Any:
        place, leaves = Place.of_caller(), leaves_of((args, kwargs))
        with self._locked():
            example, versions = Sighting.of(hook.name, leaves), list(map(_version, leaves))
        with (
            self._locked(hook.is_real),
            mode.opaque() if hook.is_real else contextlib.nullcontext(),
        ):
            result = original(*args, **kwargs)
        with self._locked():
            written = [at for at, leaf in enumerate(leaves) if _version(leaf) != versions[at]]
            sightings = [example, *(self._at_the_ends(example) if hook.is_real else ())]
            arguments = self._declare_arguments(leaves, sightings)
            resized = [leaves[at] for at in arguments if _varies(sightings, at)]
            if resized or mode.varies(leaves):
                mode.mark([resized, result, [leaves[at] for at in written]])
            self._present(hook, (args, kwargs), leaves, arguments, result)
            try:
                self._run_converter(mode, hook)
                if hook.is_real:
                    call = Call.describe(
                        hook.name,
                        leaves,
                        arguments,
                        written,
                        self.method_return,
                        self.network.device,
                    )
                    self._check(call, sightings[1:] if self.method_return is result else [])
                    self._calls.append(call)
            except Exception as error:
                reason = error if isinstance(error, Error) else f"{type(error).__name__}: {error}"
                raise UnsupportedError(
                    f"the converter of {hook.name} failed for the call at {place}\n  {reason}"
                ) from error
            finally:
                self.network.samples.clear()
                for each in tensors_in((leaves, result, self.method_return)):
                    vars(each).pop("_trt", None)
        return self.method_return

    def _at_the_ends(self, example: Sighting) -> list[Sighting]:
        """An end at which the model takes another way is left to the capture to report."""
        index = len(self._calls)
        return [
            end[index] for end in self._ends if index < len(end) and end[index].is_like(example)
        ]

    def _declare_arguments(self, leaves: list[Any], seen: list[Sighting]) -> dict[int, ITensor]:
        """The tensors other than weights, and the integers that vary."""
        by_identity: dict[object, ITensor] = {}
        arguments = {
            at: by_identity.setdefault(
                id(leaf) if torch.is_tensor(leaf) else (at,), ITensor(self.network.samples)
            )
            for at, leaf in enumerate(leaves)
            if (id(leaf) not in self._weights if torch.is_tensor(leaf) else _varies(seen, at))
        }

        def sample(leaf: Any, size: Any) -> Any:
            return leaf.new_ones(()).expand(size) if torch.is_tensor(leaf) else size

        self.network.scope = self.current_module_name()
        self.network.samples[:] = [
            Run(
                {value: sample(leaves[at], each.sizes[at]) for at, value in arguments.items()},
                self.network.device,
            )
            for each in seen
        ]
        return arguments

    def _present(
        self, hook: Hook, given: Any, leaves: list[Any], arguments: dict[int, ITensor], result: Any
    ) -> None:
        """Sets what the converter reads."""
        shown = list(leaves)
        for at, value in arguments.items():
            if torch.is_tensor(leaves[at]):
                leaves[at]._trt = value
            else:
                shown[at] = IntWrapper(leaves[at])
                shown[at]._trt, shown[at]._network = value, self.network
        is_same = all(a is b for a, b in zip(shown, leaves, strict=True))
        self.method_args, self.method_kwargs = given if is_same else with_leaves(given, shown)
        self.method_return, self.method_str = result, hook.name

    def _run_converter(self, mode: ExampleRun, hook: Hook) -> None:
        token = CURRENT_CONTEXT.set(self)
        try:
            with mode.in_converter():
                hook.converter(self)
        finally:
            CURRENT_CONTEXT.reset(token)

    def _check(self, call: Call, ends: list[Sighting]) -> None:
        example, *others = self.network.samples
        call.check_shapes(example, [each.shape for each in tensors_in(self.method_return)])
        for run, end in zip(others, ends, strict=False):
            try:
                call.check_shapes(run, end.result_shapes)
            except (Error, RuntimeError) as error:
                shapes = [list(size) for size in end.sizes if isinstance(size, torch.Size)]
                raise UnsupportedError(
                    f"it would freeze a size that varies: for arguments of {shapes}, {error}\n"
                    "  Take sizes from an argument's shape, or from add_shape."
                ) from error

    def _run_layers(self, recorder: Recorder, hook: Hook, leaves: list[Any]) -> Any:
        if self._replay[0] is not recorder:  # A range is exported several times.
            self._replay = recorder, iter(self._calls)
        call = next(self._replay[1], None)
        if call is None or (call.name, call.leaf_count) != (hook.name, len(leaves)):
            raise UnsupportedError(f"the model calls {hook.name} otherwise than on its examples")
        return call.replay(leaves)


def _varies(sightings: Sequence[Sighting], place: int) -> bool:
    return any(each.sizes[place] != sightings[0].sizes[place] for each in sightings)


def _version(leaf: Any) -> int:
    return int(leaf._version) if torch.is_tensor(leaf) and not leaf.is_inference() else 0
