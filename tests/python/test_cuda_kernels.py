"""Every CUDA kernel by itself. Tuning would otherwise only ever test the fastest."""

import numpy as np
import pytest
import torch
from backends import Net, assert_close, assert_kernels_compile, run_pytorch
from onnx_models import oracle
from test_int8_kernels import Graph as QuantizedGraph
from torch import nn
from torch.nn import functional

import tensorkiln as tk


def products():
    """Sizes that fill no tile, with each kind of prologue, epilogue and destination."""

    def body(net, x, tokens):
        y = net.stem(x).relu()
        z = net.wide(y)
        joined = torch.cat([z, net.dilated(y)], 1)
        normed = net.point(net.norm(joined).relu())
        residual = (net.again(normed) + normed).relu()
        hidden = functional.gelu(net.linear(tokens))
        return (
            functional.silu(net.odd(residual)),
            net.strided(joined).mean((2, 3)),
            net.head(hidden).relu() @ net.head(hidden).transpose(1, 2),
            functional.max_pool2d(net.grouped(net.depthwise(y).clamp(0, 6)), 3, 2, ceil_mode=True),
        )

    return Net(
        body,
        stem=nn.Conv2d(3, 72, 5, stride=2, padding=2),
        wide=nn.Conv2d(72, 520, 3, padding=1),
        dilated=nn.Conv2d(72, 24, (3, 2), padding=(2, 1), dilation=2),
        norm=nn.BatchNorm2d(544),
        point=nn.Conv2d(544, 136, 1),
        again=nn.Conv2d(136, 136, 3, padding=1),
        odd=nn.Conv2d(136, 13, (1, 5), stride=(2, 1)),
        strided=nn.Conv2d(544, 40, 1, stride=2, bias=False),
        linear=nn.Linear(520, 584),
        head=nn.Linear(584, 40),
        depthwise=nn.Conv2d(72, 72, 3, padding=1, groups=72),
        grouped=nn.Conv2d(72, 36, 3, groups=18),
    )


def draw_inputs():
    return torch.randn(3, 3, 21, 27), torch.randn(2, 17, 520)


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """The model, and its engine file by precision."""
    torch.manual_seed(0)
    model, folder = products(), tmp_path_factory.mktemp("engines")
    for precision in ("fp32", "fp16", "bf16"):
        options = {"target": "cuda", "precision": precision, "tune": "none", "check": False}
        tk.compile(model, draw_inputs(), **options).save(folder / precision)
    return model, folder


@pytest.fixture(params=["mma 32x64", pytest.param("", id="all", marks=pytest.mark.thorough)])
def _tiles(request, monkeypatch):
    """Those to compile, besides each step's first and last kernel."""
    monkeypatch.setenv("TENSORKILN_KERNELS", request.param)


@pytest.mark.usefixtures("_tiles")
@pytest.mark.parametrize(
    ("precision", "capability"),
    [
        ("bf16", 86),
        ("fp32", 87),
        *(pytest.param("fp16", each, marks=pytest.mark.thorough) for each in (75, 89, 90, 120)),
    ],
)
def test_generated_kernels_compile(saved, precision, capability):
    engine = tk.load(saved[1] / precision, target="cuda", tune="none")
    assert_kernels_compile(engine, capability)


@pytest.fixture(scope="module")
def one_of_each():
    def body(net, x, mask):
        x = net.depthwise(net.conv(x.permute(0, 3, 1, 2)).relu()).permute(0, 2, 3, 1)
        y = net.norm(functional.scaled_dot_product_attention(x, x, x, mask))
        return net.integers(y).softmax(-1)

    model = Net(
        body,
        conv=nn.Conv2d(64, 64, 3, padding=1),
        depthwise=nn.Conv2d(64, 64, 3, padding=1, groups=64),
        norm=nn.LayerNorm(64),
        integers=nn.Linear(64, 64),
    )
    inputs = torch.randn(2, 2, 37, 64), torch.rand(2, 1, 37, 37) > 0.2
    options = {"target": "cuda", "precision": "fp16", "tune": "none", "check": False}
    pins = {"precision_overrides": {"integers": "int8"}, "calibration": [inputs]}
    return tk.compile(model, inputs, **options, **pins)


@pytest.mark.usefixtures("_tiles")
@pytest.mark.parametrize("capability", [75, 86, 87, 89, 120])
def test_each_kind_of_kernel_compiles_for_each_architecture(one_of_each, capability):
    assert_kernels_compile(one_of_each, capability)


def test_every_tile_compiles_for_hopper(one_of_each):
    assert_kernels_compile(one_of_each, 90)


PERSISTENT_TILES = [
    *(f"persistent {tile}" for tile in ["64x128x8", "64x256x5", "128x32x8", "128x64x8"]),
    *(f"persistent {tile}{form}" for tile in ["128x96x8", "128x128x7"] for form in ["", " paired"]),
    *(f"persistent 128x{tile} together" for tile in ["64x8", "128x7", "192x5", "256x4"]),
    *(f"persistent 256x{tile} together" for tile in ["32x6", "64x5", "128x4"]),
]
HOPPER_TILES = [
    "wgmma 64x32x8",
    "wgmma 64x64x5",
    "wgmma 64x64x3",
    "wgmma 64x128x4",
    "wgmma 128x32x4",
    "wgmma 128x64x4",
    "wgmma 128x64x3",
    "wgmma 128x128x3",
    "wgmma 128x128x5",
    "wgmma 128x256x4",
    "wgmma 64x32x8 split 8",
    "wgmma 64x128x4 split 4",
    "wgmma 128x64x3 split 2",
    *PERSISTENT_TILES,
    "mma 16x64x8 split 8",
    "mma 32x32x10 split 2",
]
PORTABLE_TILES = ["mma 16x64", "mma 32x32", "mma 32x64", "mma 64x64", "mma 128x32", "mma 128x128"]
LIBRARIES = ["cudnn fused", "cudnn plain", "cublas fused", "cublas plain", "direct"]
CASES = [
    *(("fp16", kernel) for kernel in HOPPER_TILES + PORTABLE_TILES + LIBRARIES),
    *(("bf16", kernel) for kernel in ["wgmma 64x64x5", "mma 32x64", "cudnn fused", "cublas fused"]),
    *(("fp32", kernel) for kernel in LIBRARIES),
]

#: One tile for each way of loading and storing: `make test-sanitizer`.
SANITIZED = [
    *("wgmma 64x64x5", "wgmma 64x128x4 split 4", "mma 32x32x10 split 2", "mma 32x64"),
    *("persistent 64x128x8", "persistent 128x128x7 paired", "persistent 128x128x7 together"),
]


def case(*values):
    return pytest.param(*values, marks=[pytest.mark.sanitizer] * (values[-1] in SANITIZED))


@pytest.mark.gpu
@pytest.mark.parametrize(("precision", "kernel"), [case(*each) for each in CASES])
def test_kernel(saved, precision, kernel, monkeypatch):
    if kernel in HOPPER_TILES and torch.cuda.get_device_capability() != (9, 0):
        pytest.skip("needs compute capability 9.0")
    model, folder = saved
    monkeypatch.setenv("TENSORKILN_KERNELS", kernel)
    engine = tk.load(folder / precision, tune="none")
    assert any(name.startswith(kernel) for name in engine._model.kernels())

    inputs = draw_inputs()
    results = engine(*(x.cuda() for x in inputs))
    # bfloat16 has three bits fewer than float16.
    bound = {"fp32": 1e-4, "fp16": 5e-3, "bf16": 8 * 5e-3}[precision]
    assert_close(results, run_pytorch(model, *inputs), bound)
    again = engine(*(x.cuda() for x in inputs))
    assert all(torch.equal(a, b) for a, b in zip(results, again, strict=True))


@pytest.mark.gpu
@pytest.mark.parametrize("kernel", ["persistent 128x128", "persistent 64x128", "wgmma 128x128x5"])
def test_many_more_tiles_than_multiprocessors(kernel, monkeypatch):
    if torch.cuda.get_device_capability() != (9, 0):
        pytest.skip("needs compute capability 9.0")
    monkeypatch.setenv("TENSORKILN_KERNELS", kernel)
    model = Net(
        lambda net, x: net.deep(net.shallow(x).relu()) + x,
        shallow=nn.Conv2d(40, 200, 1),
        deep=nn.Conv2d(200, 40, 3, padding=1),
    )
    example, x = torch.randn(2, 9, 40, 101, 103)
    engine = tk.compile(model, example, target="cuda", precision="fp16", tune="none", check=False)
    assert sum(name.startswith(kernel) for name in engine.plan.kernels) == 2
    assert_close(engine(x.cuda()), run_pytorch(model, x), 5e-3)


@pytest.mark.gpu
@pytest.mark.parametrize("kernel", PERSISTENT_TILES)
def test_windows_through_the_copy_engine(kernel, monkeypatch):
    if torch.cuda.get_device_capability() != (9, 0):
        pytest.skip("needs compute capability 9.0")

    def body(net, x):
        y = net.point(x.tanh()).relu()
        sliced = y[:, 64:, 1:, :-2]
        return (
            net.same(y) + y,
            net.skewed(y),
            net.skipping(y),
            net.valid(sliced),
            net.line(y[:, :, 0]),
        )

    monkeypatch.setenv("TENSORKILN_KERNELS", kernel)
    model = Net(
        body,
        point=nn.Conv2d(40, 128, 1),
        same=nn.Conv2d(128, 128, 3, padding=1),
        skewed=nn.Conv2d(128, 72, (2, 5), stride=(3, 2), padding=(2, 1), dilation=(3, 2)),
        skipping=nn.Conv2d(128, 264, 1, stride=2),
        valid=nn.Conv2d(64, 40, 4, stride=4),
        line=nn.Conv1d(128, 24, 3, padding=2),
    )
    options = {"target": "cuda", "precision": "fp16", "tune": "none", "check": False}
    shapes = {0: ((1, 9), 40, (9, 101), (12, 103))}
    engine = tk.compile(model, torch.randn(2, 40, 30, 31), shapes=shapes, **options)
    assert engine.plan.kernels.count(kernel) >= 5
    for batch, height, width in [(1, 9, 12), (3, 17, 14), (9, 101, 103)]:
        x = torch.randn(batch, 40, height, width)
        assert_close(engine(x.cuda()), run_pytorch(model, x), 5e-3)


@pytest.mark.gpu
@pytest.mark.parametrize(
    "kernel", [case(each) for each in (*HOPPER_TILES, *PORTABLE_TILES, "depthwise 2x2x4", "direct")]
)
def test_integer_kernel_is_exact(kernel, monkeypatch):
    if kernel in HOPPER_TILES and torch.cuda.get_device_capability() != (9, 0):
        pytest.skip("needs compute capability 9.0")
    g = QuantizedGraph(3, 128, 13, 11)
    x = g.rounded("x", 1 / 32)
    y = g.rounded(g.op("Relu", g.op("Add", g.conv(x, 128, 128, 3, 3, pads=[1] * 4), x)), 1 / 2)
    y = g.rounded(g.conv(y, 128, 1, 3, 3, group=128, pads=[1] * 4), 1)
    y = g.rounded(g.conv(y, 80, 128, 1, 1), 4)
    model = g.model(g.quantized(g.conv(y, 43, 80, 3, 2, strides=[2, 1]), 16))

    monkeypatch.setenv("TENSORKILN_KERNELS", kernel)
    engine, feed = tk.compile(model, target="cuda", tune="none", check=False), g.feed()
    assert any(name.startswith(kernel) for name in engine.plan.kernels)
    (expected,) = oracle(model)(feed)
    assert len(np.unique(expected)) > 30
    np.testing.assert_array_equal(engine(feed["x"]), expected)


@pytest.mark.gpu
@pytest.mark.parametrize("kernel", ["wgmma 4", "wgmma 8", "mma 2", "mma 4", "mma 8"])
@pytest.mark.parametrize(
    ("depth", "precision"), [(16, "fp16"), (64, "fp16"), (80, "bf16"), (128, "fp16")]
)
def test_each_form_of_attention(kernel, depth, precision, monkeypatch):
    if "wgmma" in kernel and torch.cuda.get_device_capability() != (9, 0):
        pytest.skip("needs compute capability 9.0")

    def model(q, k, v, bias):
        attend = functional.scaled_dot_product_attention
        padding = bias[:, :1, :1] > -1
        return (
            attend(q, k, v),
            attend(q, k, v, padding),
            attend(q, k, v, bias),
            attend(q, k, v, scale=-0.1),
        )

    def draw(queries, keys):
        sizes = [(queries, depth), (keys, depth), (keys, depth), (queries, keys)]
        return tuple(torch.randn(2, 3, *size) for size in sizes)

    monkeypatch.setenv("TENSORKILN_KERNELS", f"attention {kernel}")
    options = {"target": "cuda", "precision": precision, "tune": "none", "check": False}
    queries, keys = tk.Dim("queries", 2, 200), tk.Dim("keys", 8, 400)
    shapes = {
        0: (2, 3, queries, depth),
        1: (2, 3, keys, depth),
        2: (2, 3, keys, depth),
        3: (2, 3, queries, keys),
    }
    engine = tk.compile(model, draw(20, 30), shapes=shapes, **options)
    assert engine.plan.kernels.count(f"attention {kernel}") == 4
    for sizes in [(3, 9), (64, 128), (197, 197), (130, 333)]:
        inputs = draw(*sizes)
        bound = 5e-3 if precision == "fp16" else 8 * 5e-3
        assert_close(engine(*(x.cuda() for x in inputs)), model(*inputs), bound)


@pytest.mark.gpu
@pytest.mark.parametrize("precision", ["fp16", "fp32"])
def test_long_reductions_in_two_stages(precision):
    def model(x):
        columns = x.flatten(0, 2)[:, :24]
        return x.mean(), x.amax((1, 2, 3)), columns.mean(0) + 1, (x > 3).sum((0, 2, 3)), x.var()

    example, x = (torch.randint(0, 33, (2, 5, 7, 1001, 40)) / 8).unbind()
    engine = tk.compile(
        model, example, target="cuda", precision=precision, tune="none", check=False
    )
    assert sum(name.endswith("parts") for name in engine.plan.kernels) >= 5
    assert_close(engine(x.cuda()), model(x), 5e-3 if precision == "fp16" else 1e-5)


def of_bytes(x):
    return x.amax(1), x.argmax(1), x.sum(1, dtype=torch.int8), functional.max_pool2d(x, 2)


def draw_bytes():
    return torch.randint(-128, 128, (2, 8, 6, 16), dtype=torch.int8)


def test_kernels_for_a_models_own_bytes_compile():
    engine = tk.compile(of_bytes, draw_bytes(), target="cuda", tune="none", check=False)
    assert_kernels_compile(engine, 75)


@pytest.mark.gpu
def test_a_models_own_bytes_are_no_quantized_layer():
    engine, x = tk.compile(of_bytes, draw_bytes(), target="cuda", check=False), draw_bytes()
    assert_close(engine(x.cuda()), of_bytes(x))


@pytest.mark.gpu
def test_gelu_is_as_exact_as_pytorchs():
    x = torch.cat([torch.linspace(-12, 12, 200_001), torch.tensor([-3e38, -1e-30, 0, 3e38])])
    engine = tk.compile(functional.gelu, torch.zeros_like(x), target="cuda", check=False)
    exact = functional.gelu(x.double())
    errors = [
        (y.cpu() - exact) / x.abs().clamp(min=1e-37)
        for y in (engine(x.cuda()), functional.gelu(x.cuda()))
    ]
    assert errors[0].abs().max() <= 2 * errors[1].abs().max()


@pytest.mark.gpu
@pytest.mark.parametrize("precision", ["fp16", "fp32"])
@pytest.mark.parametrize(
    "kernel",
    [
        *(
            f"depthwise {tile}"
            for tile in [
                "1x1x2",
                "1x2x4",
                "2x2x4",
                "2x4x2",
                "2x7x2",
                "4x4x2",
                "7x7x2",
                "7x2x4",
                "2x1x8",
            ]
        ),
        *(f"reduce {workers} of" for workers in [1, 4, 16, 32, 128, 256, 1024]),
        *(f"normalize {threads}" for threads in [4, 16, 32, 128]),
    ],
)
def test_each_form_of_a_kernel(kernel, precision, monkeypatch):
    def body(net, x):
        y = functional.silu(net.three(x))
        sums = y.mean((2, 3)), x.amax((2, 3)), x.sum((0, 1, 3))
        rows = x.flatten(2)[..., :900].softmax(-1), x[..., :11].softmax(-1), x.log_softmax(-1)
        return net.five(y), net.seven(y), net.skewed(y), y, *rows, *sums

    monkeypatch.setenv("TENSORKILN_KERNELS", kernel)
    model = Net(
        body,
        three=nn.Conv2d(24, 24, 3, padding=1, groups=24),
        five=nn.Conv2d(24, 24, 5, stride=2, padding=2, groups=24),
        seven=nn.Conv2d(24, 24, 7, padding=3, groups=24),
        skewed=nn.Conv2d(24, 24, (2, 3), padding=(0, 2), groups=24),
    )
    example, x = torch.randn(2, 3, 24, 33, 37)
    options = {"target": "cuda", "precision": precision, "tune": "none", "check": False}
    engine = tk.compile(model, example, **options)
    assert any(name.startswith(kernel) for name in engine.plan.kernels)
    assert_close(engine(x.cuda()), run_pytorch(model, x), 5e-3 if precision == "fp16" else 1e-4)
