"""torch2trt's interface, so that its users need change only their imports."""

from tensorkiln.torch2trt import trt
from tensorkiln.torch2trt.dataset import Dataset, FolderDataset, ListDataset, TensorBatchDataset
from tensorkiln.torch2trt.flattener import Flattener
from tensorkiln.torch2trt.torch2trt import torch2trt
from tensorkiln.torch2trt.trt_module import TRTModule
from tensorkiln.torch2trt.version_utils import torch_version, trt_version

__all__ = [
    "Dataset",
    "Flattener",
    "FolderDataset",
    "ListDataset",
    "TRTModule",
    "TensorBatchDataset",
    "torch2trt",
    "torch_version",
    "trt",
    "trt_version",
]
