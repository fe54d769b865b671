"""What a converter builds: layers, which can be run on any tensors."""

from collections.abc import Callable, Sequence
from typing import Any

import torch

from tensorkiln._errors import InputError, UnsupportedError
from tensorkiln.torch2trt import trt

DTYPES = {
    torch.float32: trt.float32,
    torch.float16: trt.float16,
    torch.bfloat16: trt.bfloat16,
    torch.int8: trt.int8,
    torch.uint8: trt.uint8,
    torch.int32: trt.int32,
    torch.int64: trt.int64,
    torch.bool: trt.bool,
}


class ITensor:
    """An argument of the converted call, or a layer's result. Its shape is that of the example."""

    def __init__(self, source: "Layer | torch.Tensor") -> None:
        self._source = source
        self.name = ""

    def evaluate(self, known: dict["ITensor", torch.Tensor]) -> torch.Tensor:
        """Arguments that are not in `known` are the examples. It gains what is computed."""
        source = self._source
        if self not in known:
            known[self] = source if isinstance(source, torch.Tensor) else source.run(known)
        return known[self]

    def arguments(self) -> set["ITensor"]:
        """Those that it is computed from."""
        if isinstance(self._source, torch.Tensor):
            return {self}
        return {each for operand in self._source.inputs for each in operand.arguments()}

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.evaluate({}).shape)

    @property
    def dtype(self) -> trt.DataType:
        return DTYPES[self.evaluate({}).dtype]


class Layer:
    """`function(layer, *tensors)` reads the settings, which a converter may change afterwards."""

    inputs: list[ITensor]

    def __init__(
        self, inputs: Sequence[ITensor], function: Callable[..., Any], **settings: Any
    ) -> None:
        for operand in inputs:
            if not isinstance(operand, ITensor):
                raise InputError(f"a layer takes a tensor's _trt; got {type(operand).__name__}")
        vars(self).update(settings, inputs=list(inputs), name="", precision=None)
        vars(self).update(_function=function, _output=ITensor(self))

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"this layer's '{name}' is not supported")

    def __setattr__(self, name: str, value: object) -> None:
        if name not in vars(self):
            raise UnsupportedError(f"this layer's '{name}' is not supported")
        vars(self)[name] = value

    def get_output(self, index: int) -> ITensor:
        outputs: list[ITensor] = [self._output]
        return outputs[index]

    def run(self, known: dict[ITensor, torch.Tensor]) -> torch.Tensor:
        result: torch.Tensor = self._function(self, *(each.evaluate(known) for each in self.inputs))
        return result
