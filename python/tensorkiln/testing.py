"""Tests of single operators against their framework, for our converters and for yours."""

import dataclasses
import os
import sys
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from tensorkiln import _native
from tensorkiln._api import compile
from tensorkiln._converters import CONVERSIONS, operators
from tensorkiln._engine import Engine
from tensorkiln._errors import InputError
from tensorkiln._files import is_file_model
from tensorkiln._host import to_host
from tensorkiln._options import find_cuda_libraries

__all__ = ["BACKENDS", "Backend", "Case", "assert_close", "backends", "untested"]

# Of the largest value. BF16 has three bits fewer than FP16.
_BOUNDS = {"fp32": 1e-5, "fp16": 5e-3, "bf16": 4e-2}
_BOUND_FOR_LONG_SUMS = 1e-4
_ABSENT_DEVICE = 9999
_VANISHED = ("removed", "folded into constants")


@dataclasses.dataclass(frozen=True)
class Backend:
    """A way to run a model."""

    name: str
    target: str
    precision: str
    #: Where it runs. On the CPU, a CUDA plan keeps its fusion, layouts and buffers.
    device: str

    def __str__(self) -> str:
        return self.name

    def obstacle(self) -> str:
        """Why it cannot run here, or ""."""
        if self.device == "cpu":
            return ""
        find_cuda_libraries()
        return _native.target_obstacle("cuda") or _native.target_obstacle(self.target)

    def bound(self, long_sums: bool = False) -> float:
        """The error that one operator may make, as a share of its largest result."""
        return max(_BOUNDS[self.precision], _BOUND_FOR_LONG_SUMS * long_sums)

    def compile(self, model: object, inputs: object = None, **options: Any) -> Engine:
        """The model and the examples are on the CPU. The options are those of `tk.compile`."""
        options = {"precision": self.precision, "check": False, **options}
        if self.device != "cpu" or self.target == "cpu":
            return compile(model, inputs, target=self.target, **options)
        options["device"] = _ABSENT_DEVICE  # So that only the plan is made.
        planned = compile(model, inputs, target=self.target, tune="none", **options)
        return Engine(_native.run_plan_on_cpu(planned._model), planned._signature)

    def run(self, engine: Engine, /, *args: Any, **kwargs: Any) -> Any:
        """Gives the engine its own copy of the inputs, and brings the results to the CPU."""
        args, kwargs = _copied((args, kwargs), self.device)
        return _map_tensors(lambda tensor: tensor.cpu(), engine(*args, **kwargs))


BACKENDS = tuple(
    Backend(f"{name}-{precision}", target, precision, device)
    for name, target, device in (
        ("cpu", "cpu", "cpu"),
        ("plan", "cuda", "cpu"),
        ("cuda", "cuda", "cuda"),
    )
    for precision in _BOUNDS
)


def backends() -> list[Backend]:
    """Every target and precision that can run here."""
    tensorrt = [Backend(f"tensorrt-{name}", "tensorrt", name, "cuda") for name in ("fp32", "fp16")]
    return [backend for backend in (*BACKENDS, *tensorrt) if not backend.obstacle()]


@dataclasses.dataclass(frozen=True)
class Case:
    """A small model that uses some operators, and how to draw its inputs.

    Attributes:
        operators: The keys of the converters that it tests, such as "mylib::swish".
        model: Anything that `tk.compile` takes.
        draw: Gives new inputs at each call: one array or tensor, a tuple, or a mapping by name.
        reference: Takes the inputs and gives the right results. By default the PyTorch model
            itself, or ONNX Runtime. An MXNet model needs one.
        options: For `tk.compile`.
        may_vanish: Operators that need no work when the engine runs, such as an identity.
        long_sums: Allows 1e-4 in FP32, in place of 1e-5.
    """

    operators: str | Sequence[str]
    model: Any
    draw: Callable[[], Any]
    reference: Callable[..., Any] | None = None
    options: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    may_vanish: Collection[str] = ()
    long_sums: bool = False

    @property
    def keys(self) -> list[str]:
        return [self.operators] if isinstance(self.operators, str) else list(self.operators)

    def __str__(self) -> str:
        return "+".join(self.keys)

    def check(self, backend: Backend | None = None) -> None:
        """Compiles for one draw of the inputs and compares on another, by default on each backend.

        Raises AssertionError if a result is wrong, or if the target does not do an operator's work.
        """
        if backend is not None and not isinstance(backend, Backend):
            raise InputError(f"backend must be one of tk.testing.backends(); got {backend!r}")
        reference = self.reference or _framework_of(self.model)
        for each in backends() if backend is None else [backend]:
            try:
                engine = self._compile(each)
                args, kwargs = _arguments(self.draw())
                actual = each.run(engine, *args, **kwargs)
                expected = _without_gradients(reference, *_copied((args, kwargs), "cpu"))
                if is_file_model(self.model):
                    actual, expected = _as_list(actual), _as_list(expected)
                assert_close(actual, expected, each.bound(self.long_sums))
            except AssertionError as error:
                raise AssertionError(f"{self} on {each}: {error}") from None

    def _compile(self, backend: Backend) -> Engine:
        args, kwargs = _arguments(self.draw())
        options = {"log_level": "error", "fallback": False, **self.options}
        converted: set[tuple[str, int]] = set()
        token = CONVERSIONS.set(converted)
        try:
            engine = backend.compile(self.model, args, kwargs=kwargs, **options)
        finally:
            CONVERSIONS.reset(token)

        for partition in engine.plan.partitions:
            if partition.reason:
                raise AssertionError(f"a part runs on {partition.target}: {partition.reason}")
        calls = engine._model.fates()
        # A file's node is its operator, where a PyTorch call may be several.
        converted |= {(call, origin) for origin, (call, _) in enumerate(calls)}
        for key in self.keys:
            fates = {
                calls[origin][1] if origin >= 0 else _VANISHED[0]
                for used, origin in converted
                if key in (used, used.removesuffix(".default"), used.rpartition(".")[0])
            }
            if not fates:
                raise AssertionError(f"the model does not reach the converter of {key}")
            if fates.issubset(_VANISHED) and key not in self.may_vanish:
                raise AssertionError(f"{key} does not run: it is {' or '.join(sorted(fates))}")
        return engine


def untested(cases: Iterable[Case], frontend: str | None = None, *, user: bool = True) -> list[str]:
    """The keys of your converters, or with `user=False` of ours, that no case names."""
    tested = {
        name for case in cases for key in case.keys for name in (key, key.removesuffix(".default"))
    }
    return sorted({row.name for row in operators(frontend) if row.user == user} - tested)


def assert_close(actual: Any, expected: Any, bound: float = 1e-5, name: str = "result") -> None:
    """Floats within `bound` of the largest value, and all else equal: structure, NaN, integers."""
    if _is_array(expected) and _is_array(actual):
        _assert_arrays_close(actual, expected, bound, name)
    elif (parts := _parts(expected)) is not None:
        ours = _parts(actual) or {}
        if type(actual) is not type(expected) or list(ours) != list(parts):
            raise AssertionError(
                f"{name} is a {type(actual).__name__} of {list(ours)}, "
                f"not a {type(expected).__name__} of {list(parts)}"
            )
        for key, part in parts.items():
            assert_close(ours[key], part, bound, f"{name}[{key!r}]")
    elif _is_array(expected) or _is_array(actual) or actual != expected:
        raise AssertionError(f"{name} is {actual!r}, not {expected!r}")


def _assert_arrays_close(actual: Any, expected: Any, bound: float, name: str) -> None:
    if _type_text(actual) != _type_text(expected):
        raise AssertionError(f"{name} is {_type_text(actual)}, not {_type_text(expected)}")
    ours, theirs = _as_numpy(actual), _as_numpy(expected)
    right, allowed = ours == theirs, np.zeros(theirs.shape)
    if theirs.dtype.kind == "f":
        ours, theirs = ours.astype(np.float64), theirs.astype(np.float64)
        sizes = np.where(np.isfinite(theirs), np.abs(theirs), 0)
        is_masked = theirs <= _native.mask_ceiling(to_host(theirs))
        allowed = bound * np.where(
            is_masked, sizes.max(initial=0), sizes[~is_masked].max(initial=0)
        )
        with np.errstate(invalid="ignore", over="ignore"):
            right = right | (np.abs(ours - theirs) <= allowed) | (np.isnan(ours) & np.isnan(theirs))
    if not right.all():
        first = np.unravel_index(np.argmin(right), right.shape)
        raise AssertionError(
            f"{name} is wrong in {np.sum(~right)} of {right.size} elements; at "
            f"{list(map(int, first))} it is {ours[first]}, not {theirs[first]} "
            f"(± {allowed[first]:.2g})"
        )


def _is_array(value: object) -> bool:
    return hasattr(value, "shape") and hasattr(value, "dtype")


def _type_text(array: Any) -> str:
    return f"{str(array.dtype).removeprefix('torch.')}{list(array.shape)}"


def _as_numpy(array: Any) -> np.ndarray:
    if not hasattr(array, "is_cuda"):
        return np.asarray(array)
    # NumPy has no bfloat16.
    return np.asarray((array.double() if array.is_floating_point() else array).numpy(force=True))


def _parts(value: Any) -> dict[Any, Any] | None:
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, tuple | list):
        return dict(enumerate(value))
    return vars(value) if dataclasses.is_dataclass(value) else None


def _as_list(results: Any) -> list[Any]:
    return list(results) if isinstance(results, tuple | list) else [results]


def _arguments(inputs: Any) -> tuple[tuple[Any, ...], dict[str, Any]]:
    if isinstance(inputs, Mapping):
        return (), dict(inputs)
    return inputs if isinstance(inputs, tuple) else (inputs,), {}


def _map_tensors(function: Callable[[Any], Any], nested: Any) -> Any:
    torch = sys.modules.get("torch")
    if torch is None:
        return nested
    return torch.utils._pytree.tree_map_only(torch.Tensor, function, nested)


def _copied(nested: Any, device: str) -> Any:
    """Only a PyTorch model may write to its inputs."""
    return _map_tensors(lambda tensor: tensor.to(device, copy=True), nested)


def _without_gradients(function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    torch = sys.modules.get("torch")
    if torch is None:
        return function(*args, **kwargs)
    from tensorkiln._torch.source import ordinary_attention

    with torch.no_grad(), ordinary_attention():
        return function(*args, **kwargs)


def _framework_of(model: Any) -> Callable[..., Any]:
    if not is_file_model(model):
        return model.module() if hasattr(model, "graph_signature") else model  # type: ignore[no-any-return]
    try:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        source = model if isinstance(model, str | os.PathLike) else model.SerializeToString()
        session = onnxruntime.InferenceSession(source, options, ["CPUExecutionProvider"])
    except Exception as error:
        raise InputError(
            f"the case needs a reference, since ONNX Runtime cannot run its model: {error}"
        ) from error

    def run(*args: Any, **kwargs: Any) -> Any:
        names = [port.name for port in session.get_inputs()]
        feed = {**dict(zip(names, args, strict=False)), **kwargs}
        return session.run(None, {name: _as_numpy_input(array) for name, array in feed.items()})

    return run


def _as_numpy_input(array: Any) -> Any:
    return array.numpy(force=True) if hasattr(array, "is_cuda") else array
