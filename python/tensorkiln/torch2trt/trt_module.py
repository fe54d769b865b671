"""An engine as an `nn.Module`, which is saved through its state dict."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import torch

from tensorkiln import _native
from tensorkiln._errors import FormatError, InputError
from tensorkiln.torch2trt import trt
from tensorkiln.torch2trt.bindings import Bindings, bindings_of, checked_names
from tensorkiln.torch2trt.engine import CONVERT_AGAIN, SerializableEngine, open_engine
from tensorkiln.torch2trt.execution_context import ExecutionContext
from tensorkiln.torch2trt.flattener import Flattener

# Raise it when an older release would misread a state dict. The engine file has its own version.
# Version 2 adds "ports", and is written only for a module that is not called as its model was.
_VERSION = 2
_VERSION_KEY = "tensorkiln_version"
_KEYS = ("engine", "input_names", "output_names", "input_flattener", "output_flattener", "ports")


class TRTModule(torch.nn.Module):
    """With an engine alone, it is called as the model was.

    With the engine's names, it takes and gives those tensors, flat or as the flatteners nest them.
    """

    def __init__(
        self,
        engine: object = None,
        input_names: Sequence[str] | None = None,
        output_names: Sequence[str] | None = None,
        input_flattener: Flattener | None = None,
        output_flattener: Flattener | None = None,
    ) -> None:
        super().__init__()
        self._engine: SerializableEngine | None = None
        self.input_names, self.output_names = input_names, output_names
        self.input_flattener, self.output_flattener = input_flattener, output_flattener
        #: The inputs and outputs, where they are not the model's own.
        self._rebound: tuple[Bindings, Bindings] | None = None
        if engine is not None:
            opened = open_engine(engine)
            inputs, outputs = bindings_of(opened)
            self._adopt(
                opened,
                inputs.chosen("input", input_names, input_flattener),
                outputs.chosen("output", output_names, output_flattener),
            )

    @property
    def engine(self) -> Any:
        """TensorRT's own `ICudaEngine` if it has the whole model, and otherwise TensorKiln's."""
        if self._engine is None or "tensorrt" not in self._engine.requires:
            return self._engine
        runners = _native.tensorrt_runners(self._engine._model)
        is_whole = [each.target for each in self._engine.plan.partitions] == ["tensorrt"]
        return runners[0].engine if is_whole else self._engine

    @engine.setter
    def engine(self, engine: SerializableEngine | None) -> None:
        self._engine = engine

    def _adopt(self, engine: SerializableEngine, inputs: Bindings, outputs: Bindings) -> None:
        self._engine, self.context = engine, ExecutionContext(engine)
        self.input_names, self.output_names = inputs.names, outputs.names
        self.input_flattener, self.output_flattener = inputs.flattener, outputs.flattener
        is_own = all(map(Bindings.is_laid_out_like, (inputs, outputs), bindings_of(engine)))
        self._rebound = None if is_own else (inputs, outputs)

    def __getstate__(self) -> dict[str, Any]:
        """As in torch2trt, only the module fresh from conversion has a `network`."""
        state: dict[str, Any] = super().__getstate__()  # type: ignore[no-untyped-call]
        return {name: value for name, value in state.items() if name != "network"}

    def _loaded_engine(self) -> SerializableEngine:
        if self._engine is None:
            raise InputError("the TRTModule has no engine; call load_state_dict first")
        return self._engine

    def enable_profiling(self) -> None:
        """Each call then waits for its results, and prints its time."""
        self._loaded_engine()
        if self.context.profiler is None:
            self.context.profiler = trt.Profiler()

    def forward(self, *inputs: Any) -> Any:
        engine = self._loaded_engine()
        if self.context.profiler is None:
            return self._run(engine, inputs)
        with self.context.profiled():
            return self._run(engine, inputs)

    def _run(self, engine: SerializableEngine, arguments: Sequence[Any]) -> Any:
        if self._rebound is None:
            return engine(*arguments)
        inputs, outputs = self._rebound
        if len(arguments) != len(inputs.flattener.schema):
            raise InputError(
                f"the module takes {len(inputs.flattener.schema)} arguments, for {inputs.names}; "
                f"got {len(arguments)}"
            )
        tensors = inputs.flattener.flatten(arguments)
        results = engine.run(dict(zip(inputs.ports, tensors, strict=True)))
        return outputs.flattener.unflatten([results[port] for port in outputs.ports])

    def _save_to_state_dict(self, destination: Any, prefix: str, keep_vars: bool) -> None:
        if self._engine is None or self.input_flattener is None or self.output_flattener is None:
            return
        # Plain values only, which is all that torch.load takes by default.
        state = {
            _VERSION_KEY: 1,
            "engine": bytearray(self._engine.serialize()),
            "input_names": list(self.input_names or ()),
            "output_names": list(self.output_names or ()),
            "input_flattener": self.input_flattener.dict(),
            "output_flattener": self.output_flattener.dict(),
        }
        if self._rebound is not None:
            state |= {_VERSION_KEY: 2, "ports": [side.ports for side in self._rebound]}
        destination.update({prefix + key: value for key, value in state.items()})

    def _load_from_state_dict(
        self,
        state_dict: Mapping[str, Any],
        prefix: str,
        local_metadata: object,
        strict: bool,
        missing_keys: list[str],
        unexpected_keys: list[str],
        error_msgs: list[str],
    ) -> None:
        own = {
            key.removeprefix(prefix): value
            for key, value in state_dict.items()
            if key.startswith(prefix)
        }
        unexpected_keys += [prefix + key for key in own if key not in (*_KEYS, _VERSION_KEY)]
        if "engine" not in own:
            missing_keys.append(prefix + "engine")
            return
        version = own.get(_VERSION_KEY)
        if version is None:
            raise FormatError(f"the state dict holds a TensorRT plan; {CONVERT_AGAIN}")
        if version not in range(1, _VERSION + 1):
            raise FormatError(
                f"the state dict has version {version!r}, from a newer release; "
                f"this one reads up to version {_VERSION}"
            )
        if not isinstance(own["engine"], bytes | bytearray):
            raise FormatError(f"'{prefix}engine' must be bytes; got {type(own['engine']).__name__}")
        engine = open_engine(own["engine"])
        inputs, outputs = bindings_of(engine)
        self._adopt(engine, _restored(own, "input", inputs), _restored(own, "output", outputs))


def _restored(state: Mapping[str, Any], kind: str, side: Bindings) -> Bindings:
    if "ports" in state:
        ports = state["ports"][kind == "output"]
        if not set(ports) <= set(side.ports) or f"{kind}_flattener" not in state:
            raise FormatError(f"the state dict's {kind}s do not fit its engine")
        side = Bindings([], ports, Flattener.from_dict(state[f"{kind}_flattener"]))
    names = checked_names(kind, state.get(f"{kind}_names"), len(side.ports))
    return dataclasses.replace(side, names=names)
