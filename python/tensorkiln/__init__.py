"""TensorKiln turns a trained model into a fast inference engine."""

import importlib
from typing import TYPE_CHECKING

from tensorkiln import _native, _registration
from tensorkiln._api import compile, inspect, load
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
from tensorkiln._kernels import Kernel, Launch, kernel
from tensorkiln._output import Output
from tensorkiln._plan import Partition, Plan
from tensorkiln._samples import ImageFolder, Sample
from tensorkiln._shapes import Dim

if TYPE_CHECKING:
    from tensorkiln import testing
    from tensorkiln._benchmark import Benchmark, benchmark
    from tensorkiln._evaluate import Evaluation, evaluate
    from tensorkiln._export import export_onnx
    from tensorkiln._profile import KernelProfile, Profile, profile
    from tensorkiln._tensorrt.export import TensorRTFile, export_tensorrt
    from tensorkiln._verify import Verification, verify
else:
    # A service needs none of these, so they are imported on first use.
    _TOOLS = {
        "_benchmark": ("Benchmark", "benchmark"),
        "_evaluate": ("Evaluation", "evaluate"),
        "_export": ("export_onnx",),
        "_profile": ("KernelProfile", "Profile", "profile"),
        "_tensorrt.export": ("TensorRTFile", "export_tensorrt"),
        "_verify": ("Verification", "verify"),
        "testing": ("testing",),
    }

    def __getattr__(name: str) -> object:
        for path, names in _TOOLS.items():
            if name in names:
                module = importlib.import_module(f"{__name__}.{path}")
                return module if name == path else getattr(module, name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})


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
