"""The conversion. Like torch2trt's module of this name, it can be star-imported."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch

from tensorkiln._api import compile
from tensorkiln._errors import InputError, UnsupportedError
from tensorkiln.torch2trt import trt
from tensorkiln.torch2trt.context import CONVERTERS, ConversionContext, tensorrt_converter
from tensorkiln.torch2trt.dataset import Dataset, EmptyDatasetError, ListDataset
from tensorkiln.torch2trt.helpers import (
    add_missing_trt_tensors,
    add_trt_constant,
    broadcast_trt_tensors,
    get_arg,
    torch_dim_resolve_negative,
    torch_dim_to_trt_axes,
    torch_dtype_from_trt,
    torch_dtype_to_trt,
    trt_,
)
from tensorkiln.torch2trt.shapes import ranges_for
from tensorkiln.torch2trt.trt_module import TRTModule
from tensorkiln.torch2trt.version_utils import torch_version, trt_version

__all__ = [
    "CONVERTERS",
    "ConversionContext",
    "TRTModule",
    "add_missing_trt_tensors",
    "add_trt_constant",
    "broadcast_trt_tensors",
    "get_arg",
    "np",
    "tensorrt_converter",
    "torch",
    "torch2trt",
    "torch_dim_resolve_negative",
    "torch_dim_to_trt_axes",
    "torch_dtype_from_trt",
    "torch_dtype_to_trt",
    "torch_version",
    "trt",
    "trt_",
    "trt_version",
]

# By TensorRT's severity. Its default, ERROR, must not hide that an engine disagrees with its model.
_LOG_LEVELS = {0: "error", 1: None, 2: "warning", 3: "info", 4: "verbose"}


def torch2trt(
    module: torch.nn.Module,
    inputs: Sequence[Any] | Dataset,
    input_names: Sequence[str] | None = None,
    output_names: Sequence[str] | None = None,
    log_level: Any = trt.Logger.ERROR,
    fp16_mode: bool = False,
    max_workspace_size: int = 1 << 25,
    strict_type_constraints: bool = False,
    keep_network: bool = True,
    int8_mode: bool = False,
    int8_calib_dataset: object = None,
    int8_calib_algorithm: Any = trt.CalibrationAlgoType.ENTROPY_CALIBRATION_2,
    use_onnx: bool = False,
    default_device_type: Any = trt.DeviceType.GPU,
    dla_core: int = 0,
    gpu_fallback: bool = True,
    device_types: Mapping[torch.nn.Module, Any] | None = None,
    min_shapes: Any = None,
    max_shapes: Any = None,
    opt_shapes: Any = None,
    onnx_opset: int | None = None,
    max_batch_size: int | None = None,
    avg_timing_iterations: int | None = None,
    **kwargs: Any,
) -> TRTModule:
    """Compiles the module for the device of its inputs. See docs/torch2trt.md for each argument."""
    arguments = {name: value for name, value in locals().items() if name != "kwargs"} | kwargs
    if int8_mode:
        raise UnsupportedError("int8_mode is not supported; use fp16_mode=True")
    placements = [default_device_type, *(device_types or {}).values()]
    if any(
        _number("a device type", each, trt.DeviceType) == trt.DeviceType.DLA for each in placements
    ):
        if not gpu_fallback:
            raise UnsupportedError("DLA is not supported; use trt.DeviceType.GPU, or gpu_fallback")
        warnings.warn("DLA is not supported, so gpu_fallback applies to every layer", stacklevel=2)
    if use_onnx:
        warnings.warn("use_onnx has no effect: the module is compiled directly", stacklevel=2)

    dataset = _as_dataset(inputs)
    with ConversionContext(module, arguments).converting(dataset[0]):
        engine = compile(
            module,
            tuple(dataset[0]),
            precision="fp16" if fp16_mode else None,
            shapes=ranges_for(dataset, min_shapes, max_shapes, opt_shapes, max_batch_size),
            workspace=max_workspace_size,
            log_level=_LOG_LEVELS[_number("log_level", log_level, trt.Logger.Severity)],
        )
    converted = TRTModule(engine, input_names, output_names)
    if keep_network:
        converted.network = engine.plan  # type: ignore[assignment]
    return converted


def _number(name: str, member: Any, choices: Any) -> int:
    """TensorRT's own enumerators are taken too."""
    if not hasattr(member, "__int__") or int(member) not in list(choices):
        raise InputError(f"{name} must be a trt.{choices.__qualname__}; got {member!r}")
    return int(member)


def _as_dataset(inputs: object) -> Dataset:
    dataset = inputs if isinstance(inputs, Dataset) else ListDataset([inputs])
    if len(dataset) == 0:
        raise EmptyDatasetError("the data set is empty; it needs at least one item")
    if not isinstance(dataset[0], tuple | list):
        raise InputError(
            "inputs must be a list of the module's arguments, such as [x], or a Dataset of those; "
            f"got {type(dataset[0]).__name__}"
        )
    return dataset
