"""TensorKiln turns a trained model into a fast inference engine."""

from tensorkiln import _native, _registration, testing
from tensorkiln._api import compile, inspect, load
from tensorkiln._benchmark import Benchmark, benchmark
from tensorkiln._converters import Operator, converter, operators
from tensorkiln._engine import Engine, TensorInfo
from tensorkiln._errors import (
    Decline,
    DeviceError,
    Error,
    FormatError,
    InputError,
    InternalError,
    UnsupportedError,
)
from tensorkiln._evaluate import Evaluation, evaluate
from tensorkiln._export import export_onnx
from tensorkiln._kernels import Kernel, Launch, kernel
from tensorkiln._output import Output
from tensorkiln._plan import Partition, Plan
from tensorkiln._profile import KernelProfile, Profile, profile
from tensorkiln._samples import ImageFolder, Sample
from tensorkiln._shapes import Dim
from tensorkiln._tensorrt.export import TensorRTFile, export_tensorrt
from tensorkiln._verify import Verification, verify

__version__: str = _native.version

__all__ = [
    "Benchmark",
    "Decline",
    "DeviceError",
    "Dim",
    "Engine",
    "Error",
    "Evaluation",
    "FormatError",
    "ImageFolder",
    "InputError",
    "InternalError",
    "Kernel",
    "KernelProfile",
    "Launch",
    "Operator",
    "Output",
    "Partition",
    "Plan",
    "Profile",
    "Sample",
    "TensorInfo",
    "TensorRTFile",
    "UnsupportedError",
    "Verification",
    "benchmark",
    "compile",
    "converter",
    "evaluate",
    "export_onnx",
    "export_tensorrt",
    "inspect",
    "kernel",
    "load",
    "operators",
    "profile",
    "testing",
    "verify",
]

_registration.offer_backend()
