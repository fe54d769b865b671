"""Users' converters, the support table, and plans with nothing built."""

import itertools
import json
import subprocess
import sys

import pytest
import torch
import torch.nn.functional as F
from backends import assert_close
from test_cli import tensorkiln
from torch import nn

import tensorkiln as tk

_numbers = itertools.count()


def custom(function, schema="(Tensor x) -> Tensor"):
    """A new operator, since a converter stays registered."""
    key = f"kiln_test::op{next(_numbers)}"
    operator = torch.library.custom_op(key, function, mutates_args=(), schema=schema)
    operator.register_fake(function)
    return key, operator


def test_a_custom_operator(backend):
    key, swish = custom(
        lambda x, beta=1.0, *, shift=0: x * torch.sigmoid(beta * x) + shift,
        "(Tensor x, float beta=1.0, *, int shift=0) -> Tensor",
    )

    @tk.converter(key)
    def convert(graph, x, beta, *, shift):
        return graph.add(graph.mul(x, graph.sigmoid(graph.mul(beta, x))), shift)

    backend.check(lambda x: swish(x) - swish(x, 2.0, shift=3), lambda: (torch.randn(3, 4),))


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

    engine = tk.compile(lambda x: halves(x), torch.randn(4, 4), shapes={0: "3..9,4"})
    x = torch.randn(7, 4)
    assert_close(engine(x), halves(x))


def test_windows_products_and_constants():
    weight, matrix = torch.randn(4, 1, 3, 3), torch.randn(2, 3)

    def reference(x):
        y = F.max_pool2d(F.conv2d(x, weight.to(x.device), None, 2, 1, 1, 2), 2)
        y = F.layer_norm(torch.cat([y, torch.where(y < 0, 0.5, y)], 1), (2, 2))
        return y @ matrix

    key = f"kiln_test::op{next(_numbers)}"
    block = torch.library.custom_op(key, reference, mutates_args=(), schema="(Tensor x) -> Tensor")
    block.register_fake(lambda x: x.new_empty(1, 8, 2, 3))

    @tk.converter(key)
    def convert(graph, x):
        y = graph.conv(x, graph.constant(weight), stride=2, padding=1, groups=2)
        y = graph.pool("max", y, 2)
        y = graph.concat([y, graph.select(graph.less(y, 0), 0.5, y)], 1)
        return graph.matmul(graph.standardize(y, (2, 3)), graph.constant(matrix.tolist()))

    x = torch.randn(1, 2, 8, 8)
    assert_close(tk.compile(lambda x: block(x), torch.randn_like(x))(x), block(x), 1e-4)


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
    assert_close(tk.compile(lambda x, at: attend(x, at), draw())(*inputs), attend(*inputs))
    with pytest.raises(tk.InputError, match="after its converter has returned"):
        graphs[0].constant(1.0)


def test_versions_and_targets_choose_the_converter():
    key, twice = custom(lambda x: x * 2)
    tk.converter(key, versions={"torch": "<2.3"})(lambda graph, x: graph.mul(x, 3))
    tk.converter(key, target="cuda")(lambda graph, x: graph.mul(x, 4))
    x = torch.randn(3)
    with pytest.raises(tk.UnsupportedError, match=r"only for torch<2\.3 or for target cuda"):
        tk.compile(lambda x: twice(x), x)
    tk.converter(key, versions={"torch": ">=2.3,<100"})(lambda graph, x: graph.mul(x, 2))
    assert_close(tk.compile(lambda x: twice(x), torch.randn(3))(x), twice(x))
    rows = [row for row in tk.operators("aten", "cpu") if row.name == key]
    assert [row.versions["torch"] for row in rows if row.user] == ["<2.3", ">=2.3,<100"]


def decline(graph, x):
    raise tk.Decline("not on Fridays")


@pytest.mark.parametrize(
    ("function", "message"),
    [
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
        tk.compile(lambda x: twice(x), torch.randn(3, 2), shapes={0: "2..5,2"})


def test_an_argument_that_the_converter_lacks_is_an_error():
    key, scale = custom(lambda x, by=1.0: x * by, "(Tensor x, float by=1.0) -> Tensor")
    tk.converter(key)(lambda graph, x: x)
    tk.inspect(lambda x: scale(x), torch.randn(3))
    with pytest.raises(tk.UnsupportedError, match="takes 2 positional arguments"):
        tk.inspect(lambda x: scale(x, 2.0), torch.randn(3))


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
    assert tensorkiln("ops", "--target", "cuda").stdout.split() == names


@pytest.mark.parametrize("target", ["cpu", "cuda"])
def test_inspect_gives_the_plan_and_builds_nothing(target):
    model, x = nn.Sequential(nn.Conv2d(3, 8, 3), nn.ReLU()), torch.randn(1, 3, 8, 8)
    plan = tk.inspect(model, x, target=target)
    assert plan.steps == tk.compile(model, x, target=target, tune="none", check=False).plan.steps
    assert plan.partitions[0].target == target
    assert "conv" in str(plan)
    assert "workspace" not in str(plan)
