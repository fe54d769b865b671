"""The names of `tensorrt` that programs pass to torch2trt, with TensorRT's own numbers."""

import enum
import sys

#: The version whose interface this presents.
__version__ = "10.0.1"


class Logger:
    class Severity(enum.IntEnum):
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


class DeviceType(enum.IntEnum):
    GPU = 0
    DLA = 1


class CalibrationAlgoType(enum.IntEnum):
    LEGACY_CALIBRATION = 0
    ENTROPY_CALIBRATION = 1
    ENTROPY_CALIBRATION_2 = 2
    MINMAX_CALIBRATION = 3


# Layers go by these names alone, so TensorRT's own enumerators serve as well.
ActivationType = enum.Enum(
    "ActivationType",
    "RELU SIGMOID TANH LEAKY_RELU ELU SELU SOFTSIGN SOFTPLUS "
    "CLIP HARD_SIGMOID SCALED_TANH THRESHOLDED_RELU",
)
ElementWiseOperation = enum.Enum(
    "ElementWiseOperation", "SUM PROD MAX MIN SUB DIV POW FLOOR_DIV AND OR XOR EQUAL GREATER LESS"
)
UnaryOperation = enum.Enum(
    "UnaryOperation",
    "EXP LOG SQRT RECIP ABS NEG SIN COS TAN SINH COSH ASIN ACOS ATAN "
    "ASINH ACOSH ATANH CEIL FLOOR ERF NOT SIGN ROUND",
)
ReduceOperation = enum.Enum("ReduceOperation", "SUM PROD MAX MIN AVG")
MatrixOperation = enum.Enum("MatrixOperation", "NONE TRANSPOSE")
PoolingType = enum.Enum("PoolingType", "MAX AVERAGE")
ScaleMode = enum.Enum("ScaleMode", "UNIFORM CHANNEL ELEMENTWISE")
DataType = enum.Enum("DataType", "FLOAT HALF INT8 INT32 BOOL UINT8 BF16 INT64")

float32, float16, bfloat16 = DataType.FLOAT, DataType.HALF, DataType.BF16
int8, uint8, int32, int64 = DataType.INT8, DataType.UINT8, DataType.INT32, DataType.INT64
bool = DataType.BOOL
Dims = Permutation = tuple
