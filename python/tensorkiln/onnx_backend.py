"""TensorKiln behind the interface of `onnx.backend`.

The module is itself a backend: `onnx.backend.test.BackendTest(tensorkiln.onnx_backend)`.
"""

import threading
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx.backend import base

import tensorkiln as tk
from tensorkiln import _native
from tensorkiln._options import find_cuda_libraries

__all__ = [
    "Backend",
    "BackendRep",
    "is_compatible",
    "prepare",
    "run_model",
    "run_node",
    "supports_device",
]

_Arrays = dict[str, np.ndarray[Any, Any]]

#: How many engines one model keeps, if it needs several.
_MOST_ENGINES = 16


class BackendRep(base.BackendRep):
    """A prepared model.

    Most models are one engine. One that needs more than the file says gets an engine for each case
    that it meets: for the shapes of the inputs, if the file does not give their ranks or they lie
    outside the default ranges; and for the values of those that decide a rank or a window, or that
    replace an initializer.
    """

    def __init__(self, model: onnx.ModelProto, options: Mapping[str, Any]) -> None:
        self._model = onnx.ModelProto()
        self._model.CopyFrom(model)
        self._options = options
        self._defaults = {each.name for each in model.graph.initializer}
        self._declared = [each.name for each in model.graph.input]
        self._required = [name for name in self._declared if name not in self._defaults]
        self._has_ranks = all(
            not each.type.HasField("tensor_type") or each.type.tensor_type.HasField("shape")
            for each in model.graph.input
            if each.name in self._required
        )
        self._results = base.namedtupledict("Outputs", [each.name for each in model.graph.output])
        self._deciding: set[str] = set()
        self._engines: dict[object, tk.Engine] = {}
        self._lock = threading.Lock()
        if self._has_ranks and not self._find_deciding({}, {}):
            self._cached({}, by_shape=False)

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Takes arrays in the order of the model's inputs or by name, or a single array."""
        if kwargs:
            raise tk.InputError(f"run takes no options; got {list(kwargs)}")
        arrays = self._by_name(inputs)
        with self._lock:
            engine = self._engine_for(arrays)
        results = engine.run({port.name: arrays[port.name] for port in engine.inputs})
        return self._results(*results.values())

    def _by_name(self, inputs: Any) -> _Arrays:
        if not isinstance(inputs, Mapping):
            given = inputs if isinstance(inputs, Sequence) else [inputs]
            names = self._declared if len(given) == len(self._declared) else self._required
            if len(given) != len(names):
                raise tk.InputError(f"the model takes the inputs {names}; got {len(given)}")
            inputs = dict(zip(names, given, strict=True))
        if not set(self._required) <= set(inputs) <= set(self._declared):
            raise tk.InputError(f"the model takes the inputs {self._required}; got {list(inputs)}")
        return {name: np.asarray(array) for name, array in inputs.items()}

    def _engine_for(self, arrays: _Arrays) -> tk.Engine:
        if "shapes" in self._options:
            return self._cached(arrays, by_shape=False)
        if self._has_ranks:
            engine = self._cached(arrays, by_shape=False)
            if all(_allows(port, arrays[port.name].shape) for port in engine.inputs):
                return engine
        return self._cached(arrays, by_shape=True)

    def _cached(self, arrays: _Arrays, *, by_shape: bool) -> tk.Engine:
        while True:
            fixed = {n: x for n, x in arrays.items() if n in self._deciding or n in self._defaults}
            shapes = {n: x.shape for n, x in arrays.items() if by_shape and n not in fixed}
            key = (
                frozenset((name, x.dtype, x.shape, x.tobytes()) for name, x in fixed.items()),
                frozenset(shapes.items()),
            )
            if key in self._engines:
                return self._engines[key]
            if not arrays or not self._find_deciding(fixed, shapes):
                break
        options: dict[str, Any] = {"shapes": shapes, **self._options}
        engine = tk.compile(self._with_values(fixed), **options)
        if len(self._engines) == _MOST_ENGINES:
            del self._engines[next(iter(self._engines))]
        self._engines[key] = engine
        return engine

    def _find_deciding(self, fixed: _Arrays, shapes: Mapping[str, tuple[int, ...]]) -> bool:
        """Whether more inputs than these must be fixed."""
        how = _native.ImportOptions()
        for name, shape in shapes.items():
            how.add_shape(name, [(size, size, 1, None, "") for size in shape])
        names = _native.find_deciding_inputs(self._with_values(fixed).SerializeToString(), how)
        self._deciding.update(names)
        return bool(names)

    def _with_values(self, fixed: _Arrays) -> onnx.ModelProto:
        if not fixed:
            return self._model
        model = onnx.ModelProto()
        model.CopyFrom(self._model)
        for index in reversed(range(len(model.graph.initializer))):
            if model.graph.initializer[index].name in fixed:
                del model.graph.initializer[index]
        model.graph.initializer.extend(onnx.numpy_helper.from_array(x, n) for n, x in fixed.items())
        return model


class Backend(base.Backend):
    """Devices are "CPU", "CUDA" and "CUDA:1". Other keywords are options of `tk.compile`."""

    @classmethod
    def prepare(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> BackendRep:
        target, index = _placement(device)
        # ONNX's test runner passes its tolerances on.
        options = {name: value for name, value in kwargs.items() if name not in ("rtol", "atol")}
        return BackendRep(model, {"target": target, "device": index, **options})

    @classmethod
    def is_compatible(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> bool:
        try:
            cls.prepare(model, device, **kwargs)
        except tk.UnsupportedError:
            return False
        return True

    @classmethod
    def run_node(
        cls,
        node: onnx.NodeProto,
        inputs: Any,
        device: str = "CPU",
        outputs_info: object = None,
        **kwargs: Any,
    ) -> tuple[Any, ...]:
        """Runs one node, at `opset_version` or else the newest."""
        names = [name for name in node.input if name]
        if not isinstance(inputs, Mapping) and len(inputs) != len(names):
            raise tk.InputError(f"the node takes the inputs {names}; got {len(inputs)}")
        given = inputs if isinstance(inputs, Mapping) else dict(zip(names, inputs, strict=True))
        arrays = {name: np.asarray(array) for name, array in given.items()}
        helper = onnx.helper
        graph = helper.make_graph(
            [node],
            node.op_type,
            [
                helper.make_tensor_value_info(
                    name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape
                )
                for name, x in arrays.items()
            ],
            [helper.make_empty_tensor_value_info(name) for name in node.output if name],
        )
        opset = kwargs.pop("opset_version", onnx.defs.onnx_opset_version())
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid(node.domain, opset)])
        return cls.prepare(model, device, **kwargs).run(arrays)

    @classmethod
    def supports_device(cls, device: str) -> bool:
        try:
            target, index = _placement(device)
        except tk.InputError:
            return False
        if target == "cuda":
            find_cuda_libraries()
        return not _native.target_obstacle(target, index)


def _allows(port: tk.TensorInfo, shape: tuple[int, ...]) -> bool:
    """Whether each varying axis is in its range. The engine reports any other mismatch."""
    return all(
        isinstance(axis, int) or axis[0] <= size <= axis[1]
        for axis, size in zip(port.shape, shape, strict=False)
    )


def _placement(device: str) -> tuple[str, int]:
    kind, _, index = device.lower().partition(":")
    if kind not in ("cpu", "cuda") or not (index or "0").isdecimal():
        raise tk.InputError(f"device must be CPU, CUDA or such as CUDA:1; got {device!r}")
    return kind, int(index or 0)


is_compatible = Backend.is_compatible
prepare = Backend.prepare
run_model = Backend.run_model
run_node = Backend.run_node
supports_device = Backend.supports_device
