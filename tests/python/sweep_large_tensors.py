"""Tensors beyond 2^31 elements. A case needs up to 22 GB on the CPU, and 30 GB on a GPU."""

import pytest
import torch
from backends import Net, run_pytorch
from torch import nn
from torch.nn import functional

import tensorkiln as tk

ROW = (64, 32, 32)
#: Rows repeat with a prime period, so an offset that wraps at a power of two finds other data, and
#: PyTorch need only run one period.
PERIOD = 61
ROWS = PERIOD * 543
assert ROWS * torch.Size(ROW).numel() > 2**31


def draw(rows, dtype, row=ROW):
    if dtype.is_floating_point:
        return torch.randn(rows, *row).to(dtype)
    return torch.randint(-100, 100, (rows, *row), dtype=dtype)


def build(model, example, device):
    shapes = {0: ((2, ROWS), *example.shape[1:])}
    return tk.compile(model, example, shapes=shapes, target=device, fallback=False, check=False)


def repeated(period, device):
    return period.to(device).repeat(ROWS // PERIOD, *[1] * (period.ndim - 1))


def assert_repeats(result, expected, bound):
    assert result.shape == (ROWS, *expected.shape[1:])
    expected = expected.to(result.device)
    allowed = bound * float(expected.abs().max())
    for index, period in enumerate(result.split(PERIOD)):
        right = (period - expected).abs().max() <= allowed if bound else period.equal(expected)
        assert right, f"period {index} of the rows is wrong"


def layer(module):
    return Net(lambda net, x: net.layer(x), layer=module)


def shuffled():
    return torch.arange(64) * 5 % 64


#: The model, and the type of its input.
CASES = {
    "broadcast": (lambda x: x * x[:, :1] + x[..., :1], torch.int8),
    "transpose": (lambda x: x.permute(0, 3, 1, 2).contiguous(), torch.int8),
    "pad": (lambda x: functional.pad(x, (1, 0, 0, 1), value=3), torch.int8),
    "concat": (lambda x: torch.cat([x[:, 7:], -x[:, :9]], 1), torch.int8),
    "gather": (lambda x: x[:, shuffled()], torch.int8),
    "scatter": (lambda x: x.index_add(1, shuffled()[:5], x[:, :5]), torch.int8),
    "scan": (lambda x: x.cumsum(1, dtype=torch.int8), torch.int8),
    "top-k": (lambda x: x.flatten(2).topk(3).values, torch.int8),
    "reduce rows": (lambda x: x.sum((2, 3)), torch.float16),
    "reduce columns": (lambda x: x.amax(1), torch.float16),
    "softmax": (lambda x: x.flatten(2).softmax(-1), torch.float16),
    "layer norm": (lambda x: functional.layer_norm(x, (32, 32)), torch.float16),
    "pool": (lambda x: functional.max_pool2d(x, 4), torch.float16),
}
#: oneDNN would widen these tensors, to 17 GB.
GPU_CASES = {
    "conv": lambda: layer(nn.Conv2d(64, 64, 3, padding=1)),
    "pointwise conv": lambda: layer(nn.Conv2d(64, 64, 1)),
    "depthwise conv": lambda: layer(nn.Conv2d(64, 64, 3, padding=1, groups=64)),
    "linear": lambda: layer(nn.Linear(32, 32)),
    "matmul": lambda: Net(lambda _, x: x @ x),
    "attention": lambda: Net(lambda _, x: functional.scaled_dot_product_attention(x, x, x)),
}


@pytest.fixture(autouse=True)
def _give_memory_back():
    yield
    torch.cuda.empty_cache()


@pytest.mark.parametrize("name", CASES)
def test_every_element_is_right(name, device):
    if device == "cpu" and name in ("scan", "top-k", "softmax", "layer norm"):
        pytest.skip("the CPU widens its operands, which would take over 24 GB")
    model, dtype = CASES[name]
    engine, period = build(model, draw(4, dtype), device), draw(PERIOD, dtype)
    is_float = dtype.is_floating_point
    expected = run_pytorch(model, period.float() if is_float else period)
    assert_repeats(engine(repeated(period, device)), expected, 5e-3 * is_float)


@pytest.mark.gpu
@pytest.mark.parametrize("name", GPU_CASES)
def test_products_on_the_gpu(name):
    model, period = GPU_CASES[name]().half(), draw(PERIOD, torch.float16)
    engine = build(model, draw(4, torch.float16), "cuda")
    result = engine(repeated(period, "cuda"))
    assert_repeats(result, run_pytorch(model.float(), period.float()), 5e-3)


@pytest.mark.parametrize("name", ["linear", "conv"])
def test_a_product_with_a_large_result(name, device):
    module, row = (nn.Linear(2, 64), (1024, 2))
    if name == "conv":
        module, row = nn.Conv2d(1, 64, 3, padding=1), (1, 32, 32)
    model = Net(lambda net, x: net.layer(x).flatten(1)[:, ::677], layer=module)
    engine = build(model, draw(4, torch.float32, row), device)
    period = draw(PERIOD, torch.float32, row)
    assert_repeats(engine(repeated(period, device)), run_pytorch(model, period), 1e-5)


@pytest.mark.parametrize("name", ["softmax", "layer norm"])
def test_a_norm_of_which_little_is_kept(name):
    def model(x):
        return CASES[name][0](x / 32).flatten(1)[:, ::677]

    engine, period = build(model, draw(4, torch.int8), "cpu"), draw(PERIOD, torch.int8)
    assert_repeats(engine(repeated(period, "cpu")), model(period), 1e-5)


def test_a_strided_input_is_copied(device):
    engine = build(lambda x: x.amax((1, 2)), draw(4, torch.int8), device)
    period = draw(PERIOD, torch.int8)
    assert_repeats(engine(repeated(period, device).mT), period.mT.amax((1, 2)), 0)


def test_counts_and_places_beyond_32_bits(device):
    def model(x):
        place = x.flatten().argmax()
        return place, (x > -101).sum(), x.flatten()[place[None] - 1]

    engine = build(model, draw(4, torch.int8), device)
    x = repeated(draw(PERIOD, torch.int8), device)
    place = 2**31 + 12_345
    x.view(-1)[place - 1 : place + 1] = torch.tensor([111, 127])
    assert [int(each) for each in engine(x)] == [place, x.numel(), 111]
