"""torch2trt's interface, so that its users need change only their imports."""

import numpy as np
import torch

from tensorkiln.torch2trt import trt
from tensorkiln.torch2trt.context import CONVERTERS, ConversionContext, tensorrt_converter
from tensorkiln.torch2trt.dataset import Dataset, FolderDataset, ListDataset, TensorBatchDataset
from tensorkiln.torch2trt.flattener import Flattener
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
from tensorkiln.torch2trt.torch2trt import torch2trt
from tensorkiln.torch2trt.trt_module import TRTModule
from tensorkiln.torch2trt.version_utils import torch_version, trt_version

__all__ = [
    "CONVERTERS",
    "ConversionContext",
    "Dataset",
    "Flattener",
    "FolderDataset",
    "ListDataset",
    "TRTModule",
    "TensorBatchDataset",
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
