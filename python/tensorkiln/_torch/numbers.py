"""Arithmetic on Python numbers that depend on data, as the same on tensors of rank 0."""

import torch
from torch.fx import Node

from tensorkiln._errors import UnsupportedError
from tensorkiln._native import Importer, Type, Value
from tensorkiln._torch.nodes import value_of

# By the name of Python's function: the operator, and the arguments that it needs besides.
_OPERATORS: dict[str, tuple[str, dict[str, object]]] = {
    **{name: (f"{name}.Tensor", {"alpha": 1.0}) for name in ("add", "sub")},
    **{name: (f"{name}.Tensor", {}) for name in ("mul", "eq", "ne", "lt", "le", "gt", "ge")},
    **{name: (f"{name}.default", {}) for name in ("neg", "abs", "ceil", "floor", "trunc", "round")},
    "truediv": ("div.Tensor", {}),
    "floordiv": ("div.Tensor_mode", {"rounding_mode": "floor"}),
    "mod": ("remainder.Tensor", {}),
    "pow": ("pow.Tensor_Tensor", {}),
    "and_": ("bitwise_and.Tensor", {}),
    "or_": ("bitwise_or.Tensor", {}),
    "sym_not": ("logical_not.default", {}),
    "sym_max": ("maximum.default", {}),
    "sym_min": ("minimum.default", {}),
    "_sym_sqrt": ("sqrt.default", {}),
    "sym_float": ("clone.default", {}),
    "sym_int": ("trunc.default", {}),
}
# They compute in their operand's type, whatever their result's.
_ROUNDING = ("ceil", "floor", "trunc", "round", "sym_int", "sym_float")


def is_number(value: object) -> bool:
    return isinstance(value, int | float | torch.SymInt | torch.SymFloat | torch.SymBool)


def number_type(number: object) -> Type:
    if isinstance(number, bool | torch.SymBool):
        return Type("bool", [])
    return Type("int64" if isinstance(number, int | torch.SymInt) else "float64", [])


def cast(importer: Importer, value: Value, like: object, origin: int) -> Value:
    """A tensor with one element, as a number of the kind of `like`."""
    result = number_type(like)
    return importer.convert("aten::_local_scalar_dense.default", {"self": value}, [result], origin)[
        0
    ]


def fill(importer: Importer, number: object, like: object, origin: int) -> Value:
    return importer.convert(
        "aten::scalar_tensor.default", {"s": number}, [number_type(like)], origin
    )[0]


def apply(importer: Importer, node: Node, operands: list[Value], origin: int) -> Value:
    name = getattr(node.target, "__name__", "")
    if name not in _OPERATORS or (name == "round" and len(operands) > 1):
        raise UnsupportedError(f"{name} of a number that varies is not supported")
    key, more = _OPERATORS[name]
    names = ("self", "exponent" if name == "pow" else "other")
    like = value_of(node.args[0] if name in _ROUNDING else node)
    arguments = {**dict(zip(names, operands, strict=False)), **more}
    [result] = importer.convert(f"aten::{key}", arguments, [number_type(like)], origin)
    return cast(importer, result, value_of(node), origin)
