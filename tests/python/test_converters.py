"""Users' converters, the support table, and plans with nothing built."""

import json
import runpy
import subprocess
import sys

import pytest
import torch
import torch.nn.functional as F
from backends import assert_close
from custom_operators import (
    ROOT,
    TOUR_WEIGHT,
    compile_whole,
    control_operator,
    custom,
    onnx_model,
    tour_operator,
)
from test_cli import tensorkiln
from torch import nn

import tensorkiln as tk
from tensorkiln import _native
from tensorkiln._converters import users_converter


def test_a_custom_operator(backend):
    key, swish = custom(
        lambda x, beta=1.0, *, shift=0: x * torch.sigmoid(beta * x) + shift,
        "(Tensor x, float beta=1.0, *, int shift=0) -> Tensor",
    )

    @tk.converter(key)
    def convert(graph, x, beta, *, shift):
        return graph.add(graph.mul(x, graph.sigmoid(graph.mul(beta, x))), shift)

    backend.check(
        lambda x: swish(x) - swish(x, 2.0, shift=3), lambda: (torch.randn(3, 4),), fallback=False
    )


def test_shapes_are_symbolic_and_results_may_be_several():
    key, halves = custom(
        lambda x: (x.reshape(-1, 2).sum(0) / x.shape[0], x[1:].t().softmax(0)),
        "(Tensor x) -> (Tensor, Tensor)",
    )

    @tk.converter(key)
    def convert(graph, x):
        rows, columns = x.shape
        assert (x.dtype, columns, isinstance(rows, int), rows > 2) == ("float32", 4, False, True)
        sums = graph.reduce_sum(graph.reshape(x, (rows * 2, -1)), 0)
        rest = graph.transpose(graph.slice(x, 0, 1, rows - 1), (1, 0))
        return graph.div(sums, rows), graph.softmax(rest, 0)

    engine = compile_whole(lambda x: halves(x), torch.randn(4, 4), shapes={0: "3..9,4"})
    x = torch.randn(7, 4)
    assert_close(engine(x), halves(x))


def test_windows_products_and_constants():
    weight, matrix = torch.randn(4, 1, 3, 3), torch.randn(2, 3)

    def reference(x):
        y = F.max_pool2d(F.conv2d(x, weight.to(x.device), None, 2, 1, 1, 2), 2)
        y = F.layer_norm(torch.cat([y, torch.where(y < 0, 0.5, y)], 1), (2, 2))
        return y @ matrix

    key, block = custom(reference, fake=lambda x: x.new_empty(1, 8, 2, 3))

    @tk.converter(key)
    def convert(graph, x):
        y = graph.conv(x, graph.constant(weight), stride=2, padding=1, groups=2)
        y = graph.pool("max", y, 2)
        y = graph.concat([y, graph.select(graph.less(y, 0), 0.5, y)], 1)
        return graph.matmul(graph.standardize(y, (2, 3)), graph.constant(matrix.tolist()))

    x = torch.randn(1, 2, 8, 8)
    assert_close(compile_whole(lambda x: block(x), torch.randn_like(x))(x), block(x), 1e-4)


def test_attention_and_gather():
    key, attend = custom(
        lambda x, at: F.scaled_dot_product_attention(x, x * 2, x + 1, scale=0.3).gather(3, at),
        "(Tensor x, Tensor at) -> Tensor",
    )
    graphs = []

    @tk.converter(key)
    def convert(graph, x, at):
        graphs.append(graph)
        return graph.gather(graph.attention(x, graph.mul(x, 2), graph.add(x, 1), 0.3), at, -1)

    def draw():
        return torch.randn(1, 2, 3, 4), torch.randint(4, (1, 2, 3, 2))

    inputs = draw()
    assert_close(compile_whole(lambda x, at: attend(x, at), draw())(*inputs), attend(*inputs))
    with pytest.raises(tk.InputError, match="after its converter has returned"):
        graphs[0].constant(1.0)


def test_the_other_methods():
    key, tour = tour_operator()

    @tk.converter(key)
    def convert(graph, x, size, dtype):
        n, weight = x.shape[0], graph.constant(TOUR_WEIGHT)
        rows = graph.reshape(x, (n, -1))
        ordered, places = graph.sort(rows, 1, descending=True)
        boxes = graph.reshape(graph.running_sum(graph.abs(rows), 1), (-1, 4))
        negative = graph.nonzero(graph.less(x, 0))
        return (
            graph.conv(x, weight, 2, 1),
            graph.conv_transpose(x, weight, 2, 1, output_padding=1),
            graph.pool("mean", x, 2),
            graph.pad(x, (0, 0, 1, 2), (0, 0, 2, 1), "reflect"),
            graph.resample(x, size, "linear", align_corners=True),
            graph.grid_sample(x, graph.transpose(x, (0, 2, 3, 1)), outside="border"),
            graph.roi_align(x, graph.slice(boxes, 0, 0, 1), graph.iota(1), 2, 1, 2, aligned=True),
            graph.dft(graph.reshape(rows, (n, 16, 2)), 1),
            graph.attention(x, x, graph.flip(x, -1), 0.5),
            graph.einsum("ij,kj->ik", [rows, graph.softmax(rows, 1)]),
            graph.matmul(graph.standardize(x, 3), graph.log_softmax(x, 2)),
            graph.scatter(rows, places, graph.running_product(graph.cos(rows), 1), 1, "add"),
            graph.concat([ordered, graph.gather(rows, places, 1)], 0),
            graph.reduce_sum(graph.take(graph.reshape(x, [-1]), negative, 0)),
            graph.reduce_sum(graph.non_max_suppression(boxes, graph.reduce_sum(boxes, 1), 0.5)),
            graph.broadcast(graph.constant(n, dtype), [2]),
            graph.select(graph.less(x, 0), 0.5, x),
        )

    def model(x):
        return tour(x, [5, 7], torch.int32)

    engine = compile_whole(model, torch.randn(3, 2, 4, 4), shapes={0: "2..5,2,4,4"}, check=False)
    x = torch.randn(4, 2, 4, 4)
    assert_close(engine(x), model(x))


def test_branches_and_loops(fp32_backend):
    key, control = control_operator()

    @tk.converter(key)
    def convert(graph, x):
        def smooth(level, sample):
            level = graph.add(graph.mul(level, 0.5), sample)
            return level, level

        def double(going, number):
            number = graph.mul(number, 2)
            return graph.less(number, 100), number

        total = graph.reduce_sum(x)
        (chosen,) = graph.branch(graph.less(total, 0), lambda: graph.neg(x), lambda: graph.exp(x))
        _, smoothed = graph.scan(smooth, [graph.constant(0.0)], [x])
        start = [graph.constant(True), graph.add(graph.abs(total), 1)]
        return chosen, smoothed, graph.repeat_while(double, start)[1]

    engine = fp32_backend.compile(
        lambda x: control(x), torch.randn(4), shapes={0: "2..50"}, fallback=False
    )
    for x in torch.rand(40), -torch.rand(3):
        fp32_backend.compare(engine, control, [x])


@pytest.mark.parametrize("key", ["com.example::Op", "onnx::Relu", "mxnet::Pooling"])
def test_the_table_lists_converters_for_files_under_their_front_end(key):
    tk.converter(key, versions={"opset": "<1"})(decline)
    frontend = "mxnet" if key.startswith("mxnet") else "onnx"
    assert key in [row.name for row in tk.operators(frontend) if row.user]
    assert key not in [row.name for row in tk.operators("aten")]


def test_an_onnx_node_gives_its_attributes_by_name():
    @tk.converter("com.example::Shift")
    def convert(graph, x, *, by, mode):
        if mode != "add":
            raise tk.Decline(f"the mode is {mode}")
        return graph.add(x, graph.constant(by))

    x = torch.randn(3)
    engine = compile_whole(onnx_model("Shift", by=[1.0, 2.0, 3.0], mode="add"), target="cpu")
    assert_close(engine(x), x + torch.tensor([1, 2, 3]))
    with pytest.raises(tk.UnsupportedError, match="declined: the mode is sub"):
        tk.inspect(onnx_model("Shift", by=[1.0], mode="sub"))
    with pytest.raises(tk.UnsupportedError, match="unexpected keyword argument 'twist'"):
        tk.inspect(onnx_model("Shift", by=[1.0], mode="add", twist=1))


def test_versions_compare_as_numbers():
    key = "kiln_test::by_version"
    for versions in ">=7.0,<10.5", ">=10.5,<10.14", ">=10.14":
        tk.converter(key, versions={"torch": versions})(lambda graph, x, v=versions: v)
    for version, expected in (
        ("9.2", ">=7.0,<10.5"),
        ("10.6", ">=10.5,<10.14"),
        ("10.14", ">=10.14"),
    ):
        assert users_converter(_native.Importer("cpu", version), key)(None, None) == expected
    assert users_converter(_native.Importer("cpu", "6.10"), key) is None


def test_versions_and_targets_choose_the_converter():
    key, twice = custom(lambda x: x * 2)
    tk.converter(key, versions={"torch": "<2.3"})(lambda graph, x: graph.mul(x, 3))
    tk.converter(key, target="cuda")(lambda graph, x: graph.mul(x, 4))
    x = torch.randn(3)
    with pytest.raises(tk.UnsupportedError, match=r"only for torch<2\.3 or for target cuda"):
        compile_whole(lambda x: twice(x), x)
    tk.converter(key, versions={"torch": ">=2.3,<100"})(lambda graph, x: graph.mul(x, 2))
    assert_close(compile_whole(lambda x: twice(x), torch.randn(3))(x), twice(x))
    rows = [row for row in tk.operators("aten", "cpu") if row.name == key]
    assert [row.versions["torch"] for row in rows if row.user] == ["<2.3", ">=2.3,<100"]


def decline(graph, x):
    raise tk.Decline("not on Fridays")


def use_a_blocks_value(graph, x):
    made = []

    def block():
        made.append(graph.neg(x))
        return made[-1]

    graph.branch(graph.constant(True), block, block)
    return made[0]


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (use_a_blocks_value, "a block that has ended"),
        (lambda graph, x: graph.add(x), "expected 2 inputs"),
        (lambda graph, x: graph.pad(x, [1, 1, 1], [0]), "before must have 1 or 2 numbers"),
        (lambda graph, x: graph.resample(x, [2], "area"), "mode must be one of"),
        (lambda graph, x: graph.custom("k", [x], {"n": x.shape[0]}, [x]), "'n' must be a fixed"),
        (lambda graph, x: graph.custom("k", [x], {}, ["float32"]), "outputs must be a list"),
        (lambda graph, x: graph.custom("k", [x], {}, [("float32", [-1])]), "-1 is negative"),
        (decline, "declined: not on Fridays"),
        (lambda graph, x: x if x.shape[0] == 3 else None, "varies over the range"),
        (lambda graph, x: graph.reduce_sum(x), "where PyTorch gives"),
        (lambda graph, x: (x, x), "gives 2 results"),
        (lambda graph, x: graph.matmul(graph.constant(1.0), x), "at least one axis"),
        (lambda graph, x: None, "expected a value"),
        (lambda graph, x: graph.add(x, graph.constant([1, 2, 3])), "failed at .*test_converters"),
    ],
)
def test_a_converter_that_fails_is_reported(function, message):
    key, twice = custom(lambda x: x * 2)
    tk.converter(key)(function)
    with pytest.raises(tk.UnsupportedError, match=message):
        compile_whole(lambda x: twice(x), torch.randn(3, 2), shapes={0: "2..5,2"})


def test_an_argument_that_the_converter_lacks_is_an_error():
    key, scale = custom(lambda x, by=1.0: x * by, "(Tensor x, float by=1.0) -> Tensor")
    tk.converter(key)(lambda graph, x: x)
    tk.inspect(lambda x: scale(x), torch.randn(3), fallback=False)
    with pytest.raises(tk.UnsupportedError, match="the call sets 'by', for which its"):
        tk.inspect(lambda x: scale(x, 2.0), torch.randn(3), fallback=False)


@pytest.mark.parametrize(
    "options", [{"key": "tanh"}, {"target": "tpu"}, {"versions": {"torch": "new"}}]
)
def test_a_bad_registration_is_refused(options):
    with pytest.raises(tk.InputError, match=r"tanh|tpu|new"):
        tk.converter(**{"key": "kiln_test::absent", **options})(decline)


# In a process of its own, because it replaces built-in converters, and imports PyTorch last.
REPLACING = """
import sys
import tensorkiln as tk
assert "torch" not in sys.modules
import torch
torch.set_num_threads(1)

@tk.converter("aten::tanh")
@tk.converter("aten::mish")
def negate(graph, x):
    if len(x.shape) == 2:
        raise tk.Decline("vectors only")
    return graph.neg(x)

def model(x, y):
    return x.tanh(), torch.nn.functional.mish(x), y.tanh(), torch.lerp(x, x, 0.5)

x, y = torch.randn(3), torch.randn(2, 2)
engine = tk.compile(model, (torch.randn(3), torch.randn(2, 2)), check=False)
torch.testing.assert_close(engine(x, y), (-x, -x, y.tanh(), x))
compiled = torch.compile(lambda x: x.tanh(), backend="tensorkiln", options={"check": False})
torch.testing.assert_close(compiled(x), -x)
"""


def test_a_users_converter_wins_over_ours_and_over_decomposition():
    subprocess.run([sys.executable, "-c", REPLACING], check=True)


def test_the_command_lists_the_same_operators():
    names = [row.name for row in tk.operators() if not row.user]
    assert "aten::conv2d" in names
    assert [row["name"] for row in json.loads(tensorkiln("ops", "--json").stdout)] == names
    lines = tensorkiln("ops", "--target", "cuda").stdout.splitlines()
    assert [line.split()[0] for line in lines] == names


def test_the_docs_list_the_same_operators():
    script = runpy.run_path(str(ROOT / "scripts/operator_table.py"))
    assert script["PAGE"].read_text() == script["page"](), "run make operator-table"


@pytest.mark.parametrize("target", ["cpu", "cuda"])
def test_inspect_gives_the_plan_and_builds_nothing(target):
    model, x = nn.Sequential(nn.Conv2d(3, 8, 3), nn.ReLU()), torch.randn(1, 3, 8, 8)
    plan = tk.inspect(model, x, target=target)
    assert plan.steps == tk.compile(model, x, target=target, tune="none", check=False).plan.steps
    assert plan.partitions[0].target == target
    assert "conv" in str(plan)
    assert "workspace" not in str(plan)
