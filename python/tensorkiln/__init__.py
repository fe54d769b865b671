"""TensorKiln turns a trained model into a fast inference engine."""

from tensorkiln import _native, _registration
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
from tensorkiln._export import export_onnx
from tensorkiln._kernels import Kernel, Launch, kernel
from tensorkiln._output import Output
from tensorkiln._plan import Partition, Plan
from tensorkiln._shapes import Dim

__version__: str = _native.version

__all__ = [
    "Benchmark",
    "Decline",
    "DeviceError",
    "Dim",
    "Engine",
    "Error",
    "FormatError",
    "InputError",
    "InternalError",
    "Kernel",
    "Launch",
    "Operator",
    "Output",
    "Partition",
    "Plan",
    "TensorInfo",
    "UnsupportedError",
    "benchmark",
    "compile",
    "converter",
    "export_onnx",
    "inspect",
    "kernel",
    "load",
    "operators",
]

_registration.offer_backend()
