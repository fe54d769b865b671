"""TensorKiln turns a trained model into a fast inference engine."""

from tensorkiln import _native
from tensorkiln._api import compile, load
from tensorkiln._benchmark import Benchmark, benchmark
from tensorkiln._engine import Engine, TensorInfo
from tensorkiln._errors import (
    DeviceError,
    Error,
    FormatError,
    InputError,
    InternalError,
    UnsupportedError,
)
from tensorkiln._output import Output
from tensorkiln._plan import Partition, Plan
from tensorkiln._shapes import Dim

__version__: str = _native.version

__all__ = [
    "Benchmark",
    "DeviceError",
    "Dim",
    "Engine",
    "Error",
    "FormatError",
    "InputError",
    "InternalError",
    "Output",
    "Partition",
    "Plan",
    "TensorInfo",
    "UnsupportedError",
    "benchmark",
    "compile",
    "load",
]
