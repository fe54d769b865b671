"""What a converter builds: layers, which can be run on any tensors."""

import dataclasses
import types
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import torch

from tensorkiln._errors import InputError, UnsupportedError
from tensorkiln.torch2trt import trt
from tensorkiln.torch2trt.refusal import absent

Function = Callable[..., Any]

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
TORCH_DTYPES = {theirs.name: ours for ours, theirs in DTYPES.items()}
# Members that had other names before TensorRT 10.
_RENAMED = {name: f"{name}_nd" for name in ("stride", "padding", "dilation", "window_size")}
# The other settings that `set_input` replaces take a shape tensor.
_TENSOR_SLOTS = ("kernel", "bias", "fill")

#: The greater of two sizes, which export keeps symbolic.
larger: Function = torch.sym_max


def choose(table: Mapping[str, Any], member: Any) -> Any:
    """Goes by an enumerator's name, so that TensorRT's own serve as well."""
    name = getattr(member, "name", "")
    if name not in table:
        raise UnsupportedError(f"expected one of {', '.join(table)}; got {member!r}")
    return table[name]


class Run:
    """One evaluation of layers. An argument of the converted call is a tensor or a size."""

    def __init__(self, arguments: Mapping["ITensor", Any], device: torch.device) -> None:
        self._known = dict(arguments)
        self._device = device

    def tensor(self, value: "ITensor") -> torch.Tensor:
        if value not in self._known:
            layer = self._layer_of(value)
            inputs = map(self.tensor, layer.inputs)
            result = layer.compute(self._settings(layer), *inputs)
            if isinstance(result, list):
                result = self._tensor_of(result)
            self._known[value] = result.to(layer.output_type or result.dtype)
        known = self._known[value]
        return known if isinstance(known, torch.Tensor) else self._tensor_of([known])

    def sizes(self, value: "ITensor") -> list[Any]:
        """The elements of a shape tensor, as numbers that export keeps symbolic."""
        if isinstance(self._known.get(value), int | torch.SymInt):
            return [self._known[value]]
        layer = value.layer
        if layer is None or layer.compute_sizes is None:
            raise UnsupportedError(
                "a size must come from shapes and constants, not from "
                + ("a tensor's values" if layer is None else f"a {layer.type.name} layer")
            )
        read = self.tensor if layer.type == trt.LayerType.SHAPE else self.sizes
        numbers = layer.compute_sizes(self._settings(layer), *map(read, layer.inputs))
        if layer.output_type is None:
            return list(numbers)
        return list(
            map(torch.sym_float if layer.output_type.is_floating_point else torch.sym_int, numbers)
        )

    def forget(self, value: "ITensor") -> None:
        """Also all that was computed later, and so may depend on it."""
        while value in self._known:
            self._known.popitem()

    @staticmethod
    def _layer_of(value: "ITensor") -> "Layer":
        if value.layer is None:
            raise UnsupportedError("it uses a _trt from another call")
        return value.layer

    def _tensor_of(self, sizes: list[Any]) -> torch.Tensor:
        pieces = [torch.full((1,), size, dtype=torch.int64, device=self._device) for size in sizes]
        return torch.cat(pieces) if pieces else torch.zeros(0, device=self._device).long()

    def _settings(self, layer: "Layer") -> Any:
        settings = {name: self._resolved(value) for name, value in layer.settings.items()}
        return types.SimpleNamespace(**settings)

    def _resolved(self, setting: Any) -> Any:
        if isinstance(setting, ITensor):
            return self.tensor(setting)
        if isinstance(setting, _ShapeInput):
            return list(map(torch.sym_int, self.sizes(setting.tensor)))
        if isinstance(setting, int) and hasattr(setting, "_trt"):
            return self.sizes(setting._trt)[0]
        return list(map(self._resolved, setting)) if isinstance(setting, tuple) else setting


@dataclasses.dataclass(frozen=True)
class _ShapeInput:
    tensor: "ITensor"


class ITensor:
    """A layer's result, or with no layer an argument of the converted call.

    `samples` are runs at the example's sizes, and then at the ends of the ranges.
    """

    def __init__(self, samples: Sequence[Run], layer: "Layer | None" = None) -> None:
        self.samples = samples
        self.layer = layer
        self.name = ""

    @property
    def shape(self) -> tuple[int, ...]:
        """An axis that varies is -1."""
        shapes = [run.tensor(self).shape for run in self.samples]
        return tuple(
            sizes[0] if len(set(sizes)) == 1 else -1 for sizes in zip(*shapes, strict=True)
        )

    @property
    def dtype(self) -> Any:
        return DTYPES[self.samples[0].tensor(self).dtype]

    @dtype.setter
    def dtype(self, dtype: Any) -> None:
        if self.layer is None:
            raise UnsupportedError("an argument's type cannot be set; use add_cast")
        self.layer.set_output_type(0, dtype)


class Layer:
    """Its members are settings, which a converter may change after adding the layer.

    `compute(settings, *tensors)` gives the result. If the layer can work on shapes,
    `compute_sizes(settings, *lists)` does the same for lists of sizes. `slots` names the settings
    that `set_input` replaces.
    """

    type: Any
    inputs: list[ITensor]
    compute: Function
    compute_sizes: Function | None
    settings: dict[str, Any]
    output_type: torch.dtype | None
    _slots: Mapping[int, str]
    _output: ITensor

    def __init__(
        self,
        samples: Sequence[Run],
        type: Any,
        inputs: Sequence[ITensor],
        compute: Function,
        compute_sizes: Function | None,
        slots: Mapping[int, str],
        settings: Mapping[str, Any],
    ) -> None:
        vars(self).update(
            type=type,
            inputs=list(map(_checked, inputs)),
            compute=compute,
            compute_sizes=compute_sizes,
            settings={"precision": None} | {key: _stored(each) for key, each in settings.items()},
            output_type=None,
            _slots=slots,
            _output=ITensor(samples, self),
        )

    def __getattr__(self, name: str) -> Any:
        return self.settings[self._setting("pre_padding" if self._pads(name) else name)]

    def __setattr__(self, name: str, value: Any) -> None:
        if self._pads(name):
            self.pre_padding = self.post_padding = value
        elif name == "align_corners" and self.type == trt.LayerType.RESIZE:
            # Before TensorRT 8, this flag stood for the transformation.
            mapping = trt.ResizeCoordinateTransformation
            self.coordinate_transformation = mapping.ALIGN_CORNERS if value else mapping.ASYMMETRIC
        else:
            self._change(self._setting(name), _stored(value))

    def _pads(self, name: str) -> bool:
        return name in ("padding", "padding_nd") and "padding_mode" in self.settings

    def _setting(self, name: str) -> str:
        for key in (name, _RENAMED.get(name)):
            if key in self.settings:
                return key
        raise absent(f"the {self.type.name} layer", name)

    def _change(self, key: str, value: object) -> None:
        self.settings[key] = value
        self._forget_results()

    def _forget_results(self) -> None:
        for run in self._output.samples:
            run.forget(self._output)

    @property
    def num_inputs(self) -> int:
        return len(self.inputs)

    @property
    def num_outputs(self) -> int:
        return 1

    def get_input(self, index: int) -> ITensor:
        return self.inputs[index]

    def get_output(self, index: int) -> ITensor:
        return [self._output][index]

    def set_input(self, index: int, tensor: ITensor) -> None:
        if 0 <= index < len(self.inputs):
            self.inputs[index] = _checked(tensor)
            self._forget_results()
        elif index in self._slots:
            key = self._slots[index]
            is_shape = key not in _TENSOR_SLOTS
            self._change(key, _ShapeInput(_checked(tensor)) if is_shape else _checked(tensor))
        else:
            raise UnsupportedError(f"the {self.type.name} layer has no input {index}")

    def set_output_type(self, index: int, dtype: Any) -> None:
        self.get_output(index)
        vars(self)["output_type"] = choose(TORCH_DTYPES, dtype)
        self._forget_results()


def _checked(operand: object) -> ITensor:
    if not isinstance(operand, ITensor):
        raise InputError(f"a layer takes a tensor's _trt; got {type(operand).__name__}")
    return operand


def _stored(setting: Any) -> Any:
    """Sequences, TensorRT's own among them, are copied: the converter may reuse its lists."""
    if isinstance(setting, np.ndarray | np.generic):
        setting = setting.tolist()
    if not hasattr(setting, "__len__") or isinstance(setting, str | torch.Tensor):
        return setting
    return tuple(setting[index] for index in range(len(setting)))
