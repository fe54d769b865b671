"""The name under which the user knows a call.

A function mode is told `Tensor.add` for `x + x`, so operators are read from the caller's bytecode.
"""

import bisect
import dis
import functools
from collections.abc import Callable
from types import CodeType, FrameType

import torch

_BINARY = {
    "+": "add", "-": "sub", "*": "mul", "/": "truediv", "//": "floordiv", "%": "mod", "**": "pow",
    "@": "matmul", "&": "and", "|": "or", "^": "xor", "<<": "lshift", ">>": "rshift",
}  # fmt: skip
_UNARY = {"UNARY_NEGATIVE": "neg", "UNARY_POSITIVE": "pos", "UNARY_INVERT": "invert"}
# Python 3.10 has an instruction for each operator: BINARY_ADD, INPLACE_ADD, ...
_OLD_NAMES = {
    "ADD": "+", "SUBTRACT": "-", "MULTIPLY": "*", "TRUE_DIVIDE": "/", "FLOOR_DIVIDE": "//",
    "MODULO": "%", "POWER": "**", "MATRIX_MULTIPLY": "@", "AND": "&", "OR": "|", "XOR": "^",
    "LSHIFT": "<<", "RSHIFT": ">>",
}  # fmt: skip


def function_name(function: Callable[..., object]) -> str:
    name = torch.overrides.resolve_name(function)
    if name is None:
        name = f"{function.__module__}.{getattr(function, '__name__', function)}"
    return str(name).removesuffix(".__get__")


def module_name(module: object) -> str | None:
    """The `forward` of the nearest class that `torch.nn` offers, if that is not just Module."""
    for kind in type(module).__mro__:
        if getattr(torch.nn, kind.__name__, None) is kind and kind is not torch.nn.Module:
            return f"torch.nn.{kind.__name__}.forward"
    return None


def operator_name(frame: FrameType, name: str, args: tuple[object, ...]) -> str | None:
    """Such as "torch.Tensor.__add__", if the frame is at an operator. `name` is the function's."""
    code, offsets = _instructions(frame.f_code)
    index = bisect.bisect_right(offsets, frame.f_lasti) - 1
    instruction = code[index]
    family, _, old_name = instruction.opname.partition("_")
    if instruction.opname in _UNARY:
        return f"torch.Tensor.__{_UNARY[instruction.opname]}__"
    if instruction.opname == "COMPARE_OP":
        return f"torch.Tensor.__{name.rpartition('.')[2].strip('_')}__"
    symbol = instruction.argrepr if instruction.opname == "BINARY_OP" else ""
    if family in ("BINARY", "INPLACE") and old_name in _OLD_NAMES:
        symbol = _OLD_NAMES[old_name] + "=" * (family == "INPLACE")
    method = _BINARY.get(symbol.removesuffix("="))
    if method is None:
        return None
    has_number = not all(isinstance(argument, torch.Tensor) for argument in args)
    is_reflected = name.endswith((f".__r{method}__", ".__rdiv__"))
    if is_reflected or (has_number and _number_is_on_the_left(frame, code[:index])):
        return f"torch.Tensor.__r{method}__"
    return f"torch.Tensor.__{'i' * symbol.endswith('=')}{method}__"


@functools.lru_cache(maxsize=64)
def _instructions(code: CodeType) -> tuple[list[dis.Instruction], list[int]]:
    instructions = list(dis.get_instructions(code))
    return instructions, [instruction.offset for instruction in instructions]


def _number_is_on_the_left(frame: FrameType, before: list[dis.Instruction]) -> bool:
    """For `2 * x`, which reaches PyTorch as `x * 2`. False if neither is a plain name."""
    right = _loads_tensor(frame, before[-1])
    if right is not None:
        return right
    pushed = 0
    for index in range(len(before) - 1, 0, -1):
        pushed += dis.stack_effect(before[index].opcode, before[index].arg)
        if pushed == 1:
            return _loads_tensor(frame, before[index - 1]) is False
    return False


def _loads_tensor(frame: FrameType, instruction: dis.Instruction) -> bool | None:
    """None unless the instruction loads a literal or a variable."""
    if instruction.opname in ("LOAD_CONST", "LOAD_SMALL_INT"):
        return False
    if instruction.opname.startswith(("LOAD_FAST", "LOAD_DEREF", "LOAD_GLOBAL")):
        name = instruction.argval
        name = name[-1] if isinstance(name, tuple) else name
        return isinstance(frame.f_locals.get(name, frame.f_globals.get(name)), torch.Tensor)
    return None
