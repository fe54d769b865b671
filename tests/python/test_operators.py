import pytest
import torch
import torch.nn.functional as F
import torchvision
from backends import assert_close, assert_kernels_compile, randomized, run_pytorch
from operator_cases import CASES, regions
from torch import nn

import tensorkiln as tk
from tensorkiln import _native

#: One for each kind of kernel, at sizes that end inside a tile: `make test-sanitizer`.
SANITIZED = """conv2d-equal-sizes conv2d-depthwise conv2d-groups conv2d-point conv2d-stem
    conv_transpose2d-doubling linear matmul-broadcast layer_norm layer_norm-wide group_norm
    max_pool2d-ceil sum-long max.dim cat constant_pad_nd embedding gather index_add scatter_reduce
    cumsum sort-long-with-ties topk nonzero.default torchvision::nms scaled_dot_product_attention
    scaled_dot_product_attention-masked scaled_dot_product_attention-odd lstm.input"""


@pytest.mark.parity
@pytest.mark.filterwarnings("ignore:Using padding='same'")
@pytest.mark.parametrize(
    "row",
    [
        pytest.param(
            row, id=row.name, marks=[pytest.mark.sanitizer] * (row.name in SANITIZED.split())
        )
        for row in CASES
    ],
)
def test_operator(row, parity_backend):
    row.case().check(parity_backend)


@pytest.mark.parity
def test_every_converter_has_a_row():
    assert tk.testing.untested([row.case() for row in CASES], "aten", user=False) == []
    assert set(SANITIZED.split()) <= {row.name for row in CASES}


def spelled_in_gathers(x, boxes):
    grid = x[:, :2].permute(0, 2, 3, 1)
    rows = x[0, 0]
    return (
        F.grid_sample(x, grid, "bicubic", "reflection", False),
        torchvision.ops.roi_align(x, boxes, 2, 0.5),
        F.max_pool2d(x, 3, 2, 1, return_indices=True),
        F.adaptive_max_pool2d(x, 3, True),
        F.unfold(x, 2),
        rows.cummax(1),
        rows.median(1),
        torch.searchsorted(rows[0].sort().values, rows),
        F.pdist(rows),
        rows.masked_scatter(rows > 0, x),
        (rows.erfc(), rows.lgamma(), rows.long() << 3, rows.int() >> rows.int()),
    )


def test_spelled_operators_take_any_size(fp32_device):
    shapes = {0: (2, 3, (6, 40), (6, 40)), 1: ((2, 9), 5)}
    examples = torch.randn(2, 3, 8, 11), regions()[:4]
    engine = fp32_device.compile(spelled_in_gathers, examples, shapes=shapes, fallback=False)
    for height, width, boxes in ((6, 33, 9), (17, 6, 2)):
        inputs = torch.randn(2, 3, height, width), regions()[:boxes]
        fp32_device.compare(engine, spelled_in_gathers, inputs)


def test_the_rarer_functions_compile_for_a_gpu():
    def model(x, n):
        return x.erfc().lgamma(), x.double().erfc().lgamma(), n << n, n.byte() >> n.byte()

    engine = tk.compile(
        model, (torch.rand(3), torch.arange(3)), target="cuda", tune="none", check=False
    )
    assert_kernels_compile(engine, 75)


#: Core operators with no converter, and why.
LEFT_OUT = {
    "they are for training": """max_pool2d_with_indices_backward convolution_backward
        _adaptive_avg_pool2d_backward avg_pool2d_backward embedding_dense_backward
        native_layer_norm_backward native_group_norm_backward""",
    "they are random": "rand randn randperm",
    "they give numbers, which capture reads": """sym_size sym_numel sym_stride sym_storage_offset
        sym_is_contiguous""",
    "it exposes uninitialised memory": "resize_",
    "PyTorch turns them into overloads that have one": "var.dim _native_batch_norm_legit.default",
}


def test_every_core_operator_is_converted_or_left_out_for_a_reason():
    keys = {key.removeprefix("aten::") for key in _native.converter_keys()}
    excused = {name for names in LEFT_OUT.values() for name in names.split()}
    core, missing = 0, set()
    for key in torch._C._dispatch_get_all_op_names():
        namespace, _, overload = key.partition("::")
        name, _, variant = overload.partition(".")
        if namespace != "aten":
            continue
        if torch.Tag.core in getattr(getattr(torch.ops.aten, name), variant or "default").tags:
            core += 1
            names = {name, f"{name}.{variant or 'default'}"}
            assert not (names & keys and names & excused), f"{key} needs no excuse"
            if not names & (keys | excused):
                missing.add(key)
    assert core > 150
    assert missing == set()


@pytest.mark.parametrize(("dtype", "bound"), [(torch.float16, 5e-3), (torch.bfloat16, 4e-2)])
@pytest.mark.parametrize(
    "make_model",
    [
        lambda: nn.Sequential(nn.Conv2d(8, 8, 3), nn.BatchNorm2d(8), nn.ReLU(), nn.MaxPool2d(2)),
        lambda: nn.Sequential(nn.Linear(6, 6), nn.GELU()),
        lambda: nn.LayerNorm(6),
        lambda: nn.Softmax(1),
    ],
    ids=["conv", "linear", "layer_norm", "softmax"],
)
def test_half_model(make_model, dtype, bound, fp32_backend):
    """Against FP32 on the same weights. BF16 has three bits fewer, so eight times FP16's bound."""
    model = randomized(make_model()).to(dtype)
    engine = fp32_backend.compile(model, torch.randn(2, 8, 6, 6).to(dtype), precision=None)
    x = torch.randn(2, 8, 6, 6).to(dtype)
    result = fp32_backend.run(engine, x)
    assert result.dtype == dtype
    assert_close(result.float(), run_pytorch(model.float(), x.float()), bound)


def test_half_tensors_meet_scalars_as_in_pytorch(fp32_backend):
    def model(x):
        return x * 1e5, x > 0.1, x == 0.1, F.layer_norm(x * 3000, (4,))

    engine = fp32_backend.compile(model, torch.rand(4).half(), precision=None)
    x = torch.tensor([0.1, 0.001, -0.3, 0.5]).half()
    assert_close(fp32_backend.run(engine, x), model(x), 5e-3)


@pytest.mark.parametrize(
    ("model", "reason"),
    [
        (lambda x: torch.embedding_bag(x[0, 0], *torch.zeros(2, 1).long())[1], "result 1"),
        (lambda x: F.dropout(x), "in 'train' mode"),
        (lambda x: x * 1j, "complex64"),
        (lambda x: x.view(torch.int32), "aten::view.dtype"),
        (lambda x: x + torch.rand(4), "aten::rand"),
    ],
)
def test_what_is_not_converted_is_refused_by_name(model, reason):
    with pytest.raises(tk.UnsupportedError, match=reason):
        tk.compile(model, torch.randn(1, 2, 4, 4), fallback=False)
