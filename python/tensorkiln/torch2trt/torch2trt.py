"""The conversion. Like torch2trt's module of this name, it can be star-imported."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch

from tensorkiln._api import compile
from tensorkiln._errors import InputError, UnsupportedError
from tensorkiln.torch2trt import trt
from tensorkiln.torch2trt.bindings import checked_names, names_as_metadata
from tensorkiln.torch2trt.context import ConversionContext
from tensorkiln.torch2trt.dataset import (
    Dataset,
    EmptyDatasetError,
    FolderDataset,
    ListDataset,
    TensorBatchDataset,
)
from tensorkiln.torch2trt.dataset_calibrator import DEFAULT_CALIBRATION_ALGORITHM, DatasetCalibrator
from tensorkiln.torch2trt.flattener import Flattener
from tensorkiln.torch2trt.helpers import (
    add_missing_trt_tensors,
    add_trt_constant,
    broadcast_trt_tensors,
    get_arg,
    set_layer_precision,
    torch_device_from_trt,
    torch_device_to_trt,
    torch_dim_resolve_negative,
    torch_dim_to_trt_axes,
    torch_dtype_from_trt,
    torch_dtype_to_trt,
    trt_,
)
from tensorkiln.torch2trt.registry import CONVERTERS, tensorrt_converter
from tensorkiln.torch2trt.shape_wrapping import (
    IntWrapper,
    SizeWrapper,
    get_conversion_context,
    make_int_wrapper,
    make_size_wrapper,
    use_shape_wrapping,
)
from tensorkiln.torch2trt.shapes import count_inputs, ranges_for
from tensorkiln.torch2trt.trt_module import TRTModule
from tensorkiln.torch2trt.version_utils import torch_version, trt_version

__all__ = [
    "CONVERTERS",
    "DEFAULT_CALIBRATION_ALGORITHM",
    "ConversionContext",
    "Dataset",
    "DatasetCalibrator",
    "Flattener",
    "FolderDataset",
    "IntWrapper",
    "ListDataset",
    "SizeWrapper",
    "TRTModule",
    "TensorBatchDataset",
    "add_missing_trt_tensors",
    "add_trt_constant",
    "broadcast_trt_tensors",
    "get_arg",
    "get_conversion_context",
    "make_int_wrapper",
    "make_size_wrapper",
    "np",
    "set_layer_precision",
    "tensorrt_converter",
    "torch",
    "torch2trt",
    "torch_device_from_trt",
    "torch_device_to_trt",
    "torch_dim_resolve_negative",
    "torch_dim_to_trt_axes",
    "torch_dtype_from_trt",
    "torch_dtype_to_trt",
    "torch_version",
    "trt",
    "trt_",
    "trt_version",
    "use_shape_wrapping",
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
    int8_calib_algorithm: Any = DEFAULT_CALIBRATION_ALGORITHM,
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
    target: str = "auto",
    **kwargs: Any,
) -> TRTModule:
    """Compiles the module for the device of its inputs. See docs/torch2trt.md for each argument."""
    arguments = {name: value for name, value in locals().items() if name != "kwargs"} | kwargs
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
    examples = tuple(dataset[0])
    level = _LOG_LEVELS[_number("log_level", log_level, trt.Logger.Severity)]
    ranges = ranges_for(dataset, min_shapes, max_shapes, opt_shapes, max_batch_size)
    settings: dict[str, Any] = {"precision": "fp16" if fp16_mode else None}
    if int8_mode:
        samples = dataset if int8_calib_dataset is None else int8_calib_dataset
        settings = _int8_settings(samples, int8_calib_algorithm)
    context = ConversionContext(module, arguments)
    context.input_names = checked_names("input", input_names, count_inputs(examples))
    with context.converting(examples, ranges):
        engine = compile(
            module,
            examples,
            target=target,
            **settings,
            shapes=ranges or None,
            workspace=max_workspace_size,
            metadata=names_as_metadata(input_names, output_names),
            log_level=level,
        )
    converted = TRTModule(engine)
    if keep_network:
        converted.network = engine.plan  # type: ignore[assignment]
    return converted


def _int8_settings(samples: Any, algorithm: Any) -> dict[str, Any]:
    kinds = trt.CalibrationAlgoType
    methods = {kinds.MINMAX_CALIBRATION: "minmax", kinds.LEGACY_CALIBRATION: "percentile"}
    # Such a data set need not say where it ends in any other way than by its length.
    if hasattr(samples, "__len__") and hasattr(samples, "__getitem__"):
        samples = map(samples.__getitem__, range(len(samples)))
    return {
        "precision": "int8",
        "calibration": samples,
        "calibration_method": methods.get(
            _number("int8_calib_algorithm", algorithm, kinds), "entropy"
        ),
    }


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
