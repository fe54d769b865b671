"""What the enumerators of TensorRT's simple layers compute, on tensors and on sizes."""

import math
import operator

import torch
import torch.nn.functional as F

from tensorkiln.torch2trt.layers import Function

ELEMENTWISE: dict[str, Function] = {
    "SUM": torch.add,
    "PROD": torch.mul,
    "MAX": torch.maximum,
    "MIN": torch.minimum,
    "SUB": torch.sub,
    "DIV": lambda a, b: torch.div(
        a, b, rounding_mode=None if a.is_floating_point() or b.is_floating_point() else "trunc"
    ),
    "POW": torch.pow,
    "FLOOR_DIV": torch.floor_divide,
    "AND": torch.logical_and,
    "OR": torch.logical_or,
    "XOR": torch.logical_xor,
    "EQUAL": torch.eq,
    "GREATER": torch.gt,
    "LESS": torch.lt,
}
_SAME_NAMES = (
    "EXP LOG SQRT ABS NEG SIN COS TAN SINH COSH ASIN ACOS ATAN ASINH ACOSH ATANH "
    "CEIL FLOOR ERF SIGN ROUND ISINF"
)
UNARY: dict[str, Function] = {
    **{name: getattr(torch, name.lower()) for name in _SAME_NAMES.split()},
    "RECIP": torch.reciprocal,
    "NOT": torch.logical_not,
}
#: Each takes x, alpha and beta.
ACTIVATIONS: dict[str, Function] = {
    "RELU": lambda x, a, b: x.relu(),
    "SIGMOID": lambda x, a, b: x.sigmoid(),
    "TANH": lambda x, a, b: x.tanh(),
    "LEAKY_RELU": lambda x, a, b: F.leaky_relu(x, a),
    "ELU": lambda x, a, b: F.elu(x, a),
    "SELU": lambda x, a, b: F.elu(x, a) * b,
    "SOFTSIGN": lambda x, a, b: x / (1 + x.abs()),
    "SOFTPLUS": lambda x, a, b: F.softplus(x * b) * a,
    "CLIP": lambda x, a, b: x.clamp(a, b),
    "HARD_SIGMOID": lambda x, a, b: (x * a + b).clamp(0, 1),
    "SCALED_TANH": lambda x, a, b: (x * b).tanh() * a,
    "THRESHOLDED_RELU": lambda x, a, b: torch.where(x > a, x, 0),
    "GELU_ERF": lambda x, a, b: F.gelu(x),
    "GELU_TANH": lambda x, a, b: F.gelu(x, approximate="tanh"),
}
#: Where a converter sets neither.
ALPHA_AND_BETA = {
    "LEAKY_RELU": (0.01, 0.0),
    "ELU": (1.0, 0.0),
    "SELU": (1.6732632423543772, 1.0507009873554805),
    "SOFTPLUS": (1.0, 1.0),
    "HARD_SIGMOID": (0.2, 0.5),
    "SCALED_TANH": (1.0, 1.0),
    "THRESHOLDED_RELU": (1.0, 0.0),
}
REDUCTIONS: dict[str, Function] = {
    "SUM": lambda x, axis, keep: x.sum(axis, keep, dtype=x.dtype),
    "PROD": lambda x, axis, keep: x.prod(axis, keep, dtype=x.dtype),
    "MAX": torch.amax,
    "MIN": torch.amin,
    "AVG": torch.mean,
}


def _divide_sizes(a: float, b: float) -> float:
    if isinstance(a, float | torch.SymFloat) or isinstance(b, float | torch.SymFloat):
        return a / b
    return a // b if (a >= 0) == (b > 0) else -(-a // b)


SIZE_ELEMENTWISE: dict[str, Function] = {
    "SUM": operator.add,
    "PROD": operator.mul,
    "MAX": torch.sym_max,
    "MIN": torch.sym_min,
    "SUB": operator.sub,
    "DIV": _divide_sizes,
    "FLOOR_DIV": operator.floordiv,
}
SIZE_UNARY: dict[str, Function] = {
    "NEG": operator.neg,
    "ABS": abs,
    "FLOOR": lambda size: math.floor(size) * 1.0,
    "CEIL": lambda size: math.ceil(size) * 1.0,
}
