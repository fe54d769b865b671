"""The names of `tensorrt` that programs use with torch2trt, with TensorRT's own numbers."""

import builtins
import enum
import sys
from typing import Any

import numpy as np

from tensorkiln.torch2trt.refusal import absent

#: The version whose interface this presents.
__version__ = "10.0.1"


def __getattr__(name: str) -> Any:
    raise absent("trt", name)


class _Enum(enum.IntEnum):
    def __eq__(self, other: Any) -> builtins.bool:
        """TensorRT's own enumerator of this name is equal too."""
        if hasattr(other, "name"):
            return (type(other).__name__, other.name) == (type(self).__name__, self.name)
        return isinstance(other, int) and int(self) == other

    def __ne__(self, other: object) -> builtins.bool:
        return not self == other

    __hash__ = int.__hash__


def _enum(name: str, members: str, **later: int) -> Any:
    numbers = {member: number for number, member in enumerate(members.split())}
    make: Any = _Enum
    return make(name, numbers | later, module=__name__)


class _Scoped:
    """TensorRT's objects can be used in a `with` statement, which does nothing."""

    def __enter__(self) -> Any:
        return self

    def __exit__(self, *error: object) -> None:
        return None


class Logger(_Scoped):
    class Severity(_Enum):
        INTERNAL_ERROR = 0
        ERROR = 1
        WARNING = 2
        INFO = 3
        VERBOSE = 4

    INTERNAL_ERROR = Severity.INTERNAL_ERROR
    ERROR = Severity.ERROR
    WARNING = Severity.WARNING
    INFO = Severity.INFO
    VERBOSE = Severity.VERBOSE

    def __init__(self, min_severity: Severity = WARNING) -> None:
        self.min_severity = min_severity

    def log(self, severity: Severity, msg: str) -> None:
        if int(severity) <= int(self.min_severity):
            print(msg, file=sys.stderr)


class Profiler:
    def report_layer_time(self, layer_name: str, ms: float) -> None:
        print(f"{layer_name}: {ms:.3f}ms")


class Runtime(_Scoped):
    def __init__(self, logger: object) -> None:
        self.logger = logger

    def deserialize_cuda_engine(self, serialized_engine: object) -> Any:
        """Takes what `engine.serialize()` gave."""
        from tensorkiln.torch2trt.engine import open_engine

        return open_engine(serialized_engine)


class Weights:
    def __init__(self, a: Any = ()) -> None:
        self._values = np.asarray(() if isinstance(a, DataType) else a)
        self.size = self._values.size

    def numpy(self) -> Any:
        return self._values


ILogger, IProfiler = Logger, Profiler
Dims = Permutation = tuple

ActivationType = _enum(
    "ActivationType",
    "RELU SIGMOID TANH LEAKY_RELU ELU SELU SOFTSIGN SOFTPLUS "
    "CLIP HARD_SIGMOID SCALED_TANH THRESHOLDED_RELU GELU_ERF GELU_TANH",
)
BuilderFlag = _enum("BuilderFlag", "FP16 INT8 DEBUG GPU_FALLBACK")
CalibrationAlgoType = _enum(
    "CalibrationAlgoType",
    "LEGACY_CALIBRATION ENTROPY_CALIBRATION ENTROPY_CALIBRATION_2 MINMAX_CALIBRATION",
)
DataType = _enum("DataType", "FLOAT HALF INT8 INT32 BOOL UINT8", BF16=7, INT64=8)
DeviceType = _enum("DeviceType", "GPU DLA")
ElementWiseOperation = _enum(
    "ElementWiseOperation", "SUM PROD MAX MIN SUB DIV POW FLOOR_DIV AND OR XOR EQUAL GREATER LESS"
)
InterpolationMode = _enum("InterpolationMode", "NEAREST LINEAR CUBIC")
LayerType = _enum(
    "LayerType",
    "CONVOLUTION CAST ACTIVATION POOLING LRN SCALE SOFTMAX DECONVOLUTION CONCATENATION "
    "ELEMENTWISE PLUGIN UNARY PADDING SHUFFLE REDUCE TOPK GATHER MATRIX_MULTIPLY RAGGED_SOFTMAX "
    "CONSTANT IDENTITY PLUGIN_V2 SLICE SHAPE PARAMETRIC_RELU RESIZE",
    SELECT=30,
    EINSUM=38,
    FULLY_CONNECTED=-1,  # TensorRT 10 gave its number to CAST.
)
MatrixOperation = _enum("MatrixOperation", "NONE TRANSPOSE VECTOR")
PaddingMode = _enum("PaddingMode", "EXPLICIT_ROUND_DOWN EXPLICIT_ROUND_UP SAME_UPPER SAME_LOWER")
PoolingType = _enum("PoolingType", "MAX AVERAGE")
ReduceOperation = _enum("ReduceOperation", "SUM PROD MAX MIN AVG")
ResizeCoordinateTransformation = _enum(
    "ResizeCoordinateTransformation", "ALIGN_CORNERS ASYMMETRIC HALF_PIXEL"
)
ResizeRoundMode = _enum("ResizeRoundMode", "HALF_UP HALF_DOWN FLOOR CEIL")
SampleMode = _enum("SampleMode", "STRICT_BOUNDS WRAP CLAMP FILL REFLECT", DEFAULT=0)
ScaleMode = _enum("ScaleMode", "UNIFORM CHANNEL ELEMENTWISE")
TensorLocation = _enum("TensorLocation", "DEVICE HOST")
UnaryOperation = _enum(
    "UnaryOperation",
    "EXP LOG SQRT RECIP ABS NEG SIN COS TAN SINH COSH ASIN ACOS ATAN "
    "ASINH ACOSH ATANH CEIL FLOOR ERF NOT SIGN ROUND ISINF",
)
# Their names before TensorRT 10.
ResizeMode, SliceMode = InterpolationMode, SampleMode

float32, float16, bfloat16 = DataType.FLOAT, DataType.HALF, DataType.BF16
int8, uint8, int32, int64 = DataType.INT8, DataType.UINT8, DataType.INT32, DataType.INT64
bool = DataType.BOOL
