"""Custom operators for converters in Python and in C++ to spell, and a way to build plugins."""

import functools
import itertools
import subprocess
from pathlib import Path

import torch
import torch.nn.functional as F
import torchvision
from onnx import TensorProto, helper

import tensorkiln as tk

ROOT = Path(__file__).parents[2]
#: With fallback, a broken converter would go unnoticed.
compile_whole = functools.partial(tk.compile, fallback=False)
_numbers = itertools.count()


def custom(function, schema="(Tensor x) -> Tensor", fake=None, key=None):
    """A new operator, since a converter stays registered."""
    key = key or f"kiln_test::op{next(_numbers)}"
    operator = torch.library.custom_op(key, function, mutates_args=(), schema=schema)
    operator.register_fake(fake or function)
    return key, operator


def build_plugin(source, library, *command):
    subprocess.run([*command, "-shared", f"-I{ROOT}/include", source, "-o", library], check=True)
    return library


TOUR_WEIGHT = torch.arange(16.0).reshape(2, 2, 2, 2) / 8


def _tour(x, size, dtype, is_fake=False):
    weight = torch.arange(16.0, device=x.device).reshape(2, 2, 2, 2) / 8
    rows = x.flatten(1)
    ordered, places = rows.sort(1, descending=True)
    boxes = rows.abs().cumsum(1).reshape(-1, 4)
    region = F.pad(boxes[:1], (1, 0))
    return (
        F.conv2d(x, weight, None, 2, 1),
        F.conv_transpose2d(x, weight, None, 2, 1, 1),
        F.avg_pool2d(x, 2),
        F.pad(x, (2, 1, 1, 2), "reflect"),
        F.interpolate(x, size, mode="bilinear", align_corners=True),
        F.grid_sample(x, x.permute(0, 2, 3, 1), "bilinear", "border", False),
        x.new_empty(1, 2, 2, 2) if is_fake else torchvision.ops.roi_align(x, region, 2, 1, 2, True),
        torch.view_as_real(torch.fft.fft(torch.complex(rows[:, ::2], rows[:, 1::2]))).clone(),
        (x @ x.mT * 0.5).softmax(-1) @ x.flip(-1),
        rows @ rows.softmax(1).T,
        F.layer_norm(x, (4,)) @ x.log_softmax(2),
        rows.scatter_add(1, places, rows.cos().cumprod(1)),
        torch.cat([ordered, rows.gather(1, places)]),
        x.clamp(max=0).sum(),
        (places if is_fake else torchvision.ops.nms(boxes, boxes.sum(1), 0.5)).sum(),
        x.new_full((2,), x.shape[0], dtype=dtype),
        torch.where(x < 0, 0.5, x),
    )


def tour_operator(key=None):
    """It needs each method of the graph that is not elementwise, and takes [N, 2, 4, 4]."""
    schema = f"(Tensor x, int[] size, ScalarType dtype) -> ({', '.join(['Tensor'] * 17)})"
    return custom(_tour, schema, functools.partial(_tour, is_fake=True), key)


def _control(x):
    smoothed = itertools.accumulate(x, lambda level, sample: level * 0.5 + sample)
    doubled = (x.sum().abs() + 1) * 2
    while doubled < 100:
        doubled = doubled * 2
    return -x if x.sum() < 0 else x.exp(), torch.stack(list(smoothed)), doubled


def control_operator(key=None):
    """It needs a branch and both loops, and takes a vector."""
    schema = "(Tensor x) -> (Tensor, Tensor, Tensor)"
    return custom(_control, schema, lambda x: (x.clone(), x.clone(), x.sum()), key)


def onnx_model(name, **attributes):
    """One node of the domain com.example, from x [3] to y [3]."""
    node = helper.make_node(name, ["x"], ["y"], domain="com.example", **attributes)
    x, y = (helper.make_tensor_value_info(each, TensorProto.FLOAT, [3]) for each in "xy")
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid("com.example", 1)]
    return helper.make_model(helper.make_graph([node], "g", [x], [y]), opset_imports=opsets)
