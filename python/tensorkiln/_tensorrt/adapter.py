"""Parses and builds partitions with TensorRT 8.6 and later, or with TensorRT-RTX."""

import functools
import importlib
import importlib.util
from typing import Any

from tensorkiln._errors import DeviceError
from tensorkiln._log import Log
from tensorkiln._tensorrt.job import Job
from tensorkiln._tensorrt.logger import logger_for
from tensorkiln._tensorrt.runner import Runner

_OLDEST = (8, 6)
_TURING = "(SM75)"


def find_adapter(prefers_rtx: bool) -> "Adapter | None":
    names = ("tensorrt_rtx", "tensorrt") if prefers_rtx else ("tensorrt", "tensorrt_rtx")
    installed = filter(importlib.util.find_spec, names)
    return next(filter(None, map(_open, installed)), None)


@functools.cache
def _open(name: str) -> "Adapter | None":
    try:
        return Adapter(importlib.import_module(name))
    except (ImportError, OSError, AttributeError) as error:
        Log(None)("warning", f"The package {name} is there, but cannot be imported: {error}")
        return None


class Adapter:
    """Its methods are those of `Adapter` in src/targets/tensorrt/adapter.h."""

    def __init__(self, trt: Any) -> None:
        self._trt = trt
        self._is_rtx: bool = trt.__name__ == "tensorrt_rtx"
        self._version = tuple(int(part) for part in trt.__version__.split(".")[:2])
        self._logger, self._relay = logger_for(trt)
        if not self._is_rtx:  # Its parser makes plugins of some operators.
            trt.init_libnvinfer_plugins(self._logger, "")
        # The flags' bits move between releases, and so are always read from the package.
        flags = trt.NetworkDefinitionCreationFlag
        self._is_typed = hasattr(flags, "STRONGLY_TYPED")
        self._network_flags = sum(
            1 << int(getattr(flags, name))
            for name in ("EXPLICIT_BATCH", "STRONGLY_TYPED")
            if hasattr(flags, name)
        )

    def release(self) -> str:
        return "rtx-" * self._is_rtx + ".".join(map(str, self._version))

    def obstacle(self, gpu: str) -> str:
        if not self._is_rtx and self._version < _OLDEST:
            return (
                f"building needs TensorRT 8.6 or later, and {self.release()} is installed: "
                "tk.export_tensorrt writes the ONNX and the trtexec command for it"
            )
        if not self._is_rtx and not gpu:
            return (
                "TensorRT builds only on a GPU, and none can be used here: "
                "plan with tune='none', and it builds where the engine is loaded"
            )
        return ""

    def identity(self, gpu: str) -> str:
        """One RTX plan serves every GPU since Ampere."""
        if self._is_rtx:
            gpu = "Turing" if gpu.endswith(_TURING) else "Ampere and later"
        return f"{self._trt.__name__} {self._trt.__version__} on {gpu}"

    def parse(self, job: Job) -> list[tuple[str, str]]:
        """The name of each node that is rejected, with the parser's words."""
        with self._relay.listening(job.log_level) as errors:
            *_, rejections = self._read(job, errors)
        return rejections

    def build(self, job: Job) -> bytes | str:
        """The plan, or TensorRT's words for the failure."""
        with self._relay.listening(job.log_level) as errors:
            # The parser owns the weights, and so must outlive the build.
            builder, network, _parser, rejections = self._read(job, errors)
            if rejections:
                return "; ".join(f"{node}: {words}" for node, words in rejections)
            config = self._configure(builder, job)
            if not self._is_typed:
                self._ask_for_types(network, config, job)
            plan = builder.build_serialized_network(network, config)
        return bytes(plan) if plan is not None else _first(errors)

    def load(self, job: Job, plan: memoryview) -> Runner | None:
        with self._relay.listening(job.log_level):
            runtime = self._trt.Runtime(self._logger)
            engine = runtime.deserialize_cuda_engine(plan)
        return None if engine is None else Runner(runtime, engine, job)

    def _read(self, job: Job, errors: list[str]) -> tuple[Any, Any, Any, list[tuple[str, str]]]:
        try:
            builder = self._trt.Builder(self._logger)
        except TypeError as error:  # What the bindings make of a null pointer.
            raise DeviceError(f"TensorRT cannot start: {_first(errors)}") from error
        network = builder.create_network(self._network_flags)
        parser = self._trt.OnnxParser(network, self._logger)
        with job.onnx_file() as path:
            if parser.parse_from_file(path):
                return builder, network, parser, []
        faults = [parser.get_error(index) for index in range(parser.num_errors)]
        rejections = [
            (job.node_name(fault.node()), " ".join(fault.desc().split())) for fault in faults
        ]
        named = [rejection for rejection in rejections if rejection[0]]
        return builder, network, parser, named or rejections or [("", _first(errors))]

    def _configure(self, builder: Any, job: Job) -> Any:
        trt = self._trt
        config = builder.create_builder_config()
        config.set_memory_pool_limit(trt.MemoryPoolType.WORKSPACE, job.workspace)
        (config.set_flag if job.tf32 else config.clear_flag)(trt.BuilderFlag.TF32)
        if job.strict_nan and hasattr(trt.BuilderFlag, "STRICT_NANS"):
            config.set_flag(trt.BuilderFlag.STRICT_NANS)
        if not self._is_rtx and self._version < (10, 0):
            # Without it, only one execution context could use the profile.
            config.set_preview_feature(trt.PreviewFeature.PROFILE_SHARING_0806, True)
        if self._is_rtx and job.gpu.endswith(_TURING):
            config.num_compute_capabilities = 1
            config.set_compute_capability(trt.ComputeCapability.SM75, 0)

        ranges = [
            (name, shapes)
            for (name, _), shapes in zip(job.inputs, job.profiles, strict=True)
            if shapes[0] != shapes[2]
        ]
        if ranges:
            profile = builder.create_optimization_profile()
            for name, shapes in ranges:
                profile.set_shape(name, *shapes)
            config.add_optimization_profile(profile)
        return config

    def _ask_for_types(self, network: Any, config: Any, job: Job) -> None:
        """8.6 chooses types by itself, so flags allow the narrow ones and FP32 is pinned."""
        trt = self._trt
        if job.int8:
            config.set_flag(trt.BuilderFlag.INT8)
        if not job.fp16:
            return
        config.set_flag(trt.BuilderFlag.FP16)
        config.set_flag(trt.BuilderFlag.OBEY_PRECISION_CONSTRAINTS)
        kinds = ["NORMALIZATION", "SOFTMAX", "REDUCE", "UNARY"]
        if not job.int8:  # There these are FP32 only in name, between Q and DQ.
            kinds += ["ELEMENTWISE", "ACTIVATION", "POOLING", "CONVOLUTION", "MATRIX_MULTIPLY"]
        pinned, names = {getattr(trt.LayerType, kind) for kind in kinds}, set(job.fp32_nodes)
        for layer in map(network.get_layer, range(network.num_layers)):
            if layer.type in pinned and layer.name in names:
                layer.precision = trt.float32
                layer.set_output_type(0, trt.float32)


def _first(errors: list[str]) -> str:
    return errors[0] if errors else "it gives no reason"
