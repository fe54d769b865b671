"""`tk.export_onnx` and `tensorkiln export`. sweep_onnx_export.py has all rows of the tables."""

import os
import random
import re

import onnx
import pytest
import torch
import torchvision
from backends import Net, assert_close, run_pytorch
from onnx_exports import (
    MXNET_CASES,
    NEWEST,
    OLDEST,
    check_model,
    check_mxnet_case,
    check_row,
    compare,
    operators_in,
    runner,
)
from operator_cases import CASES
from test_cli import report, tensorkiln
from test_mxnet_files import IMAGE, KNOWN, RECORDED, assert_matches
from test_onnx_models import SHAPES, encoder
from torch import nn
from torch.nn import functional

import tensorkiln as tk


@pytest.fixture
def path(tmp_path):
    return tmp_path / "模型 1.onnx"


@pytest.mark.filterwarnings("ignore:Using padding='same'")
@pytest.mark.parametrize("case", random.Random(0).sample(CASES, 10), ids=lambda case: case.name)
def test_some_rows(case, tmp_path):
    check_row(case, tmp_path)


def test_functions_that_onnx_lacks(tmp_path):
    def model(x, y):
        small = x.tanh() * 1e-6
        return (
            x.lgamma(),
            x.atan2(y),
            small.expm1(),
            small.log1p(),
            (x.abs().clamp(2, 8)).erfc().log(),
        )

    edges = torch.tensor([0.0, -0.0, 1, 2, -3, -2.5, 1e-3, 40, torch.inf, -torch.inf, torch.nan])
    draws = [(edges, edges[torch.randperm(11)]), (edges, edges), tuple(torch.randn(2, 11) * 4)]
    check_model(model, tuple(torch.randn(2, 11)), draws, tmp_path)


def test_a_mean_that_counts_more_padding_above_than_beside(tmp_path):
    """ONNX Runtime's own pool gets it wrong from opset 19."""
    pool = nn.AvgPool2d(3, 1, (1, 0))
    check_model(pool, torch.randn(1, 2, 5, 6), [(torch.randn(1, 2, 5, 6),)], tmp_path)


def test_some_mxnet_cases(tmp_path):
    for name in [
        "box_nms-classes",
        "pool-NDHWC",
        *random.Random(0).sample(sorted(MXNET_CASES), 50),
    ]:
        check_mxnet_case(name, tmp_path)


def layers():
    return nn.Sequential(
        nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.ReLU(), nn.AdaptiveAvgPool2d(1), nn.Flatten(),
        nn.Linear(8, 40), nn.GELU(), nn.LayerNorm(40), nn.Softmax(1),
    )  # fmt: skip


def classifier():
    return Net(lambda net, x: net.layers(x), layers=layers())


def test_every_opset(tmp_path):
    x, other = torch.randn(2, 2, 3, 6, 6)
    engine = tk.compile(model := classifier(), x, check=False)
    for opset in range(OLDEST, NEWEST + 1):
        tk.export_onnx(engine, tmp_path / "m.onnx", opset=opset)
        assert onnx.load(tmp_path / "m.onnx").opset_import[0].version == opset
        compare(tmp_path / "m.onnx", model, (other,))


def test_layers_have_their_usual_operators_names_and_lines(path):
    tk.export_onnx(classifier(), path, torch.randn(2, 3, 6, 6), output_names=["scores"])
    usual = "Conv Relu GlobalAveragePool Reshape Gemm Gelu LayerNormalization Softmax"
    assert operators_in(path) == usual.split()
    graph = onnx.load(path).graph
    line = classifier.__code__.co_firstlineno + 1
    assert re.fullmatch(rf"layers.0/Conv\w* \(test_onnx_export.py:{line}\)", graph.node[0].name)
    assert graph.node[-1].output == ["scores"]
    assert "layers.5.weight" in [weight.name for weight in graph.initializer]


def test_a_reader_may_lack_operators(path):
    engine = tk.compile(model := classifier(), torch.randn(2, 3, 6, 6), check=False)
    engine._model.export_onnx(os.fsencode(path), 20, ["Gelu", "LayerNormalization"])
    assert not {"Gelu", "LayerNormalization"} & set(operators_in(path))
    compare(path, model, (torch.randn(2, 3, 6, 6),))
    with pytest.raises(tk.UnsupportedError, match="needs the operator Softmax"):
        engine._model.export_onnx(os.fsencode(path), 20, ["Softmax"])


def test_fp16_is_written_into_products(path):
    tk.export_onnx(model := classifier(), path, torch.randn(2, 3, 6, 6), precision="fp16")
    types = {weight.name: weight.data_type for weight in onnx.load(path).graph.initializer}
    assert types["layers.5.weight"] == onnx.TensorProto.FLOAT16
    assert types["layers.7.weight"] == onnx.TensorProto.FLOAT
    compare(path, model, (torch.randn(2, 3, 6, 6),), bound=5e-3)


def check_ranges(make, ranges, tmp_path):
    model, shapes = make(), SHAPES[make][1]
    draws = [(torch.randn(shape),) for shape in shapes]
    check_model(model, torch.randn(shapes[0]), draws, tmp_path, shapes={0: ranges})
    path = tmp_path / "model.onnx"
    assert onnx.load(path).graph.input[0].type.tensor_type.shape.dim[0].dim_param == "n"
    again = tk.compile(path, shapes={0: ranges}, target="cpu")
    for (x,) in draws:
        assert_close(again(x), run_pytorch(model, x))


def test_ranges_become_named_sizes_and_come_back(tmp_path):
    check_ranges(encoder, "n=1..4,t=1..40,16", tmp_path)


def test_pools_take_any_size(tmp_path):
    def model(x):
        return (
            functional.max_pool2d(x, 3, 2, 1, ceil_mode=True),
            functional.avg_pool2d(x, 3, 2, 1, ceil_mode=True),
            functional.avg_pool2d(x, 2, 2, 0, ceil_mode=True, count_include_pad=False),
            functional.adaptive_avg_pool2d(x, (3, 4)),
            functional.adaptive_max_pool2d(x, 5),
            x[:, :, 1::3].cumprod(2),
        )

    draws = [(torch.randn(1, 2, h, w),) for h, w in ((5, 6), (12, 7), (6, 13))]
    check_model(model, torch.randn(1, 2, 8, 9), draws, tmp_path, shapes={0: "1,2,5..13,5..13"})


def test_sizes_that_depend_on_data(tmp_path):
    def model(boxes, scores):
        kept = torchvision.ops.nms(boxes, scores, 0.3)
        return boxes[kept], scores[scores > 0.5] * 2, (scores > 0.9).nonzero()

    def draw(high):
        corners = torch.rand(30, 2)
        return torch.cat([corners, corners + 0.4], 1), torch.rand(30) * high

    check_model(model, draw(1), [draw(1), draw(0.4)], tmp_path)


def test_branches_and_loops(tmp_path):
    def body(net, x):
        x = torch.cond(x.sum() > 0, lambda x: net.dense(x), lambda x: x.expm1(), (x,))
        start = torch.zeros((), dtype=torch.int64)
        trips, x = torch.while_loop(
            lambda n, x: x.abs().max() < 50, lambda n, x: (n + 1, x * 2), (start, x)
        )
        return trips, net.reader(x / 50)[0]

    model = Net(body, dense=nn.Linear(4, 4), reader=nn.GRU(4, 3, bidirectional=True))
    draws = [(torch.rand(7, 2, 4),), (-torch.rand(40, 2, 4),)]
    check_model(model, torch.randn(5, 2, 4), draws, tmp_path, shapes={0: "2..50,2,4"})
    assert operators_in(tmp_path / "model.onnx").count("Loop") == 3
    again = tk.compile(tmp_path / "model.onnx", shapes={0: "2..50,2,4"}, target="cpu")
    for (x,) in draws:
        assert_close(again(x), run_pytorch(model, x))


def test_large_weights_go_beside_the_model(path):
    engine = tk.compile(
        model := nn.Sequential(nn.Linear(30, 50), nn.Linear(50, 9)), torch.ones(2, 30)
    )
    engine._model.export_onnx(os.fsencode(path), 20, most_inline_bytes=2000)
    assert sorted(os.listdir(path.parent)) == [path.name, path.name + ".data"]
    assert path.stat().st_size < 2000
    compare(path, model, (torch.randn(2, 30),))


def test_a_refusal_names_the_line_and_the_opset_and_keeps_the_old_file(path):
    def model(n):
        rounded = (n / 3).round()
        return rounded, n & 5

    path.write_text("old")
    line = model.__code__.co_firstlineno + 1
    with pytest.raises(
        tk.UnsupportedError, match=rf"(?s)round.*py:{line}.*opset 10.*from opset 18"
    ):
        tk.export_onnx(model, path, torch.arange(4), opset=10)
    assert path.read_text() == "old"
    assert os.listdir(path.parent) == [path.name]


def test_what_runs_in_pytorch_is_refused_by_name_and_line(path):
    def model(x):
        return torch.linalg.det(x + 1)

    where = rf"(?s)det.*test_onnx_export.py:{model.__code__.co_firstlineno + 1}"
    with pytest.raises(tk.UnsupportedError, match=where):
        tk.export_onnx(model, path, torch.eye(3))
    with pytest.raises(tk.UnsupportedError, match=where):
        tk.export_onnx(tk.compile(model, torch.eye(3), check=False), path)


def test_a_custom_kernel_is_refused_by_name_and_line(path):
    @torch.library.custom_op("exported::twice", mutates_args=())
    def twice(x: torch.Tensor) -> torch.Tensor:
        return x * 2

    twice.register_fake(torch.empty_like)

    @tk.converter("exported::twice")
    def convert(graph, x):
        return graph.custom("exported.twice", [x], {}, [(x.dtype, x.shape)])

    def model(x):
        return twice(x)

    line = model.__code__.co_firstlineno + 1
    with pytest.raises(tk.UnsupportedError, match=rf"(?s)py:{line}.*kernel 'exported.twice'"):
        tk.export_onnx(model, path, torch.ones(3))


def test_bad_arguments(path):
    engine = tk.compile(torch.relu, torch.ones(3), check=False)
    with pytest.raises(tk.InputError, match="opset must be from 9 to 25; got 8"):
        tk.export_onnx(engine, path, opset=8)
    with pytest.raises(tk.InputError, match="takes no shapes"):
        tk.export_onnx(engine, path, shapes={0: "1..3"})
    with pytest.raises(tk.Error, match="absent"):
        tk.export_onnx(engine, path.parent / "absent" / "m.onnx")
    tk.export_onnx(engine, path)
    with pytest.raises(tk.InputError, match="the model itself"):
        tk.export_onnx(path, path)


def test_the_command_converts_mxnet_and_engines(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    symbol, shape = RECORDED / "module-symbol.json", "data=1..4,3,6,5"
    assert (
        report("export", symbol, "-o", "a.onnx", "--shape", shape, "--opset", "11")["opset"] == 11
    )
    tensorkiln("build", symbol, "-o", "a.kiln", "--shape", shape)
    tensorkiln("export", "a.kiln", "-o", "b.onnx")
    tk.export_onnx("a.kiln", "c.onnx")
    for name in ("a.onnx", "b.onnx", "c.onnx"):
        assert_matches(runner(name)(torch.tensor(IMAGE))[0].numpy(), KNOWN["module"])
