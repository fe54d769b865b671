"""Adds the engine files that data/engines/ lacks, each with its framework's results.

Every later release must load these files, so none is ever written again. A new primitive or a new
format gets a new case.
"""

import tempfile
from collections import namedtuple
from pathlib import Path

import numpy as np
import torch
import torchvision
from backends import Net
from custom_operators import ROOT, custom
from engine_sections import read_sections, write_sections
from onnx_models import normal, oracle, parse
from test_plugins import build_kernels
from torch import nn
from torch.nn import functional

import tensorkiln as tk

FOLDER = Path(__file__).parent / "data" / "engines"
UNARY = (
    "neg abs floor ceil round trunc sqrt exp expm1 log log1p sin cos tan asin acos atan sinh cosh "
    "tanh asinh atanh erf erfc lgamma sigmoid"
)
BINARY = "add sub mul div fmod pow atan2 minimum maximum eq lt le"
BITS = "and or xor left_shift right_shift"
TYPES = "bool uint8 uint16 uint32 uint64 int8 int16 int32 int64 float16 float32 float64"

Scores = namedtuple("Scores", ["best", "all"])


def elementwise(x, y, i, j):
    return (
        torch.stack([getattr(torch, name)(x) for name in UNARY.split()]),
        torch.stack([getattr(torch, name)(x, y).float() for name in BINARY.split()]),
        torch.stack([getattr(torch, f"bitwise_{name}")(i, j) for name in BITS.split()]),
        torch.where(x < y, (x + 1).acosh(), (~i).float()),
        x.bfloat16().float(),
        *(i.to(getattr(torch, name)) for name in TYPES.split()),
    )


def layers(net, x, grid):
    y = net.norm(net.conv(x)).relu()
    tokens = net.linear(y.flatten(2).transpose(1, 2))[:, None]
    return (
        functional.max_pool2d(y, 3, 2, ceil_mode=True),
        functional.avg_pool2d(y, 3, 2, 1),
        functional.avg_pool2d(y, 3, 2, 1, count_include_pad=False),
        functional.avg_pool2d(y, 2, divisor_override=1),
        functional.adaptive_avg_pool2d(y, (2, 3)),
        functional.scaled_dot_product_attention(tokens, tokens, tokens, is_causal=True),
        functional.layer_norm(tokens, (4,)),
        tokens.softmax(-1),
        tokens.log_softmax(-1),
        *(
            functional.grid_sample(x, grid, mode, outside, align_corners=mode == "bicubic")
            for mode, outside in [
                ("nearest", "zeros"),
                ("bilinear", "border"),
                ("bicubic", "reflection"),
            ]
        ),
    )


def movement(x, index):
    updates = ("sum", "prod", "amin", "amax")
    return (
        torch.cat([x.t().reshape(-1)[1::2], functional.pad(x[0], (1, 2), value=-torch.inf)]),
        x[:, None].expand(-1, 2, -1) + torch.arange(x.shape[0])[:, None, None],
        x.gather(1, index),
        x.scatter(1, index[:, :1], x),
        *(x.scatter_reduce(1, index, x * 2, kind) for kind in updates),
        *(getattr(x, kind)(1) for kind in (*updates, "mean")),
        x.cumsum(1),
        x.cumprod(0),
        x.argsort(1, descending=True),
    )


def control(x, boxes):
    chosen = torch.cond(x.sum() > 0, torch.sin, torch.cos, (x,))
    _, doubled = torch.while_loop(
        lambda i, y: i < 3, lambda i, y: (i + 1, y * 2), (torch.tensor(0), chosen)
    )
    return doubled, x[x > 0], torchvision.ops.nms(boxes, x, 0.3)


def draw_control(sign):
    corners = torch.rand(6, 2)
    return torch.randn(6) + sign, torch.cat([corners, corners + 1], 1)


def structured(x, *, extra):
    y = torch.linalg.inv(x + extra["shift"]).tanh()
    return {"scores": Scores(y.amax(), y)}


def with_kernel():
    key, operator = custom(
        lambda x, scale: (x * scale, x.sum(1)), "(Tensor x, float scale) -> (Tensor, Tensor)"
    )

    @tk.converter(key)
    def convert(graph, x, scale):
        return graph.custom("c::scale_and_sum", [x], {"scale": scale}, [x, (x.dtype, x.shape[:1])])

    return lambda x: operator(x.sin(), 3)


def from_pytorch(model, *calls, kwargs=None, **options):
    """Gives the engine, built for the first call, and the others with their results, all flat."""
    flat = torch.utils._pytree.tree_leaves
    example, *others = calls
    engine = tk.compile(model, example, kwargs=kwargs, **{"target": "cpu"} | options)
    with torch.no_grad():
        return engine, [(flat((x, kwargs or {})), flat(model(*x, **kwargs or {}))) for x in others]


def quantized():
    text = """g (float[2, 4] x) => (y) {
        q = QuantizeLinear(x, scale, zero)  d = DequantizeLinear(q, scale, zero)
        w = DequantizeLinear<axis = 1>(stored, scales)  y = MatMul(d, w) }"""
    stored = (normal(4, 3) * 40).astype(np.int8)
    weights = {"scale": np.float32(0.05), "zero": np.uint8(120), "scales": normal(3) ** 2}
    model, x = parse(text, stored=stored, **weights), normal(2, 4)
    return tk.compile(model, target="cpu"), [([x], oracle(model)({"x": x}))]


def small_net():
    return Net(
        layers,
        conv=nn.Conv2d(2, 4, 3, padding=1, groups=2),
        norm=nn.BatchNorm2d(4),
        linear=nn.Linear(4, 4),
    )


def images(count):
    return torch.randn(count, 2, 4, 5), torch.randn(count, 2, 3, 2)


def cases(plugin):
    batch = tk.Dim("batch", 2, 8)
    by_batch = {"shapes": {0: (batch, 2, 4, 5), 1: (batch, 2, 3, 2)}}

    def numbers():
        return torch.rand(5), torch.rand(5) + 0.1, torch.randint(99, (5,)), torch.randint(5, (5,))

    def rows(count):
        return torch.randn(count, 4), torch.randint(4, (count, 4))

    return {
        "1-elementwise": lambda: from_pytorch(elementwise, numbers(), numbers()),
        "1-layers": lambda: from_pytorch(small_net(), images(3), images(2), **by_batch),
        "1-layers-fp16": lambda: from_pytorch(
            small_net(), images(2), images(2), target="cuda", precision="fp16", tune="none"
        ),
        "1-movement": lambda: from_pytorch(
            movement, rows(3), rows(2), rows(7), shapes={0: (batch, 4), 1: (batch, 4)}
        ),
        "1-control": lambda: from_pytorch(control, *map(draw_control, (0, 1, -1))),
        "1-quantized": quantized,
        "1-fallback": lambda: from_pytorch(
            structured,
            (torch.randn(3, 3),),
            (torch.randn(3, 3),),
            kwargs={"extra": {"shift": torch.eye(3) * 4}},
            metadata={"ключ": "100%"},
        ),
        "1-kernel": lambda: from_pytorch(
            with_kernel(), (torch.randn(2, 3),), (torch.randn(2, 3),), plugins=[plugin]
        ),
    }


def record(path, engine, calls):
    engine.save(path)
    # The file names the model's source files, and should not say where this checkout lies.
    manifest, graph, *weights = read_sections(path)
    texts = [text.replace(f"{ROOT}/".encode(), b"") for text in (manifest, graph)]
    write_sections(path, [*texts, *weights])

    arrays = {}
    for number, (inputs, results) in enumerate(calls):
        ports = (*engine.inputs, *engine.outputs)
        for port, value in zip(ports, (*inputs, *results), strict=True):
            arrays[f"{number}/{port.name}"] = np.asarray(value)
    np.savez_compressed(path.with_suffix(".npz"), **arrays)
    print(f"{path.name}: {path.stat().st_size} bytes")


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        for name, make in cases(build_kernels(Path(scratch, "kernels.so"), "-fPIC")).items():
            if not (FOLDER / f"{name}.kiln").exists():
                torch.manual_seed(0)
                record(FOLDER / f"{name}.kiln", *make())
