"""Leaving operators to PyTorch."""

import os
import random
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import torch
from backends import Net, assert_close, run_pytorch
from torch import nn

import tensorkiln as tk
from tensorkiln import _native

SEEN = []


@torch.library.custom_op("fallback_tests::twist", mutates_args=())
def twist(x: torch.Tensor, amount: float = 1.0) -> torch.Tensor:
    result = x.flip(-1) + amount
    SEEN.append((x.data_ptr(), result.data_ptr()))
    return result


twist.register_fake(lambda x, amount=1.0: torch.empty_like(x))


@torch.library.custom_op("fallback_tests::bump", mutates_args=("x",))
def bump(x: torch.Tensor) -> None:
    x.add_(1)


@torch.library.custom_op("fallback_tests::positives", mutates_args=())
def positives(x: torch.Tensor) -> torch.Tensor:
    return x[x > 0]


positives.register_fake(lambda x: x.new_empty(torch.library.get_ctx().new_dynamic_size()))


def targets(engine_or_plan):
    plan = getattr(engine_or_plan, "plan", engine_or_plan)
    return ["pytorch" if each.target == "pytorch" else "own" for each in plan.partitions]


def sandwich():
    def body(net, x):
        return net.last(twist(net.first(x).relu(), 0.5)).sigmoid()

    return Net(body, first=nn.Conv2d(3, 8, 3), last=nn.Sequential(nn.Conv2d(8, 4, 1), nn.Tanh()))


def test_an_unknown_operator_runs_in_pytorch(backend, capfd):
    model = sandwich()
    engine = backend.compile(model, (torch.randn(2, 3, 8, 8),), shapes={0: "1..5,3,8,8"})
    for batch in (1, 5):
        backend.compare(engine, model, (torch.randn(batch, 3, 8, 8),))
    assert targets(engine) == ["own", "pytorch", "own"]
    assert engine.requires == ("pytorch",)
    partition = engine.plan.partitions[1]
    assert len(partition.operators) == 1
    for text in (partition.reason, str(engine.plan), capfd.readouterr().err):
        assert "fallback_tests::twist.default has no converter" in text
        assert "test_fallback.py:" in text


def test_without_fallback_everything_is_listed():
    def model(x):
        return positives(twist(x).relu()) + torch.linalg.eigvalsh(x).sum()

    with pytest.raises(tk.UnsupportedError, match=r"(?s)twist.*positives.*eigh"):
        tk.compile(model, (torch.randn(3, 3),), fallback=False)


def test_independent_calls_share_a_partition():
    def model(x):
        return sum(twist((x * i).sin()).cos() * 2 for i in range(1, 5))

    assert targets(tk.inspect(model, (torch.randn(4),))) == ["own", "pytorch", "own"]


@pytest.mark.parametrize(
    ("between", "least", "expected"),
    [
        (nn.ReLU(), 2, ["pytorch"]),
        (nn.ReLU(), 1, ["pytorch", "own", "pytorch"]),
        (nn.Sequential(nn.ReLU(), nn.Identity()), 2, ["pytorch", "own", "pytorch"]),
        (nn.Sequential(nn.ReLU(), nn.Identity()), 3, ["pytorch"]),
        (nn.Sequential(nn.Linear(4, 4), nn.ReLU(inplace=True)), 3, ["pytorch"]),
    ],
)
def test_min_partition(between, least, expected):
    model = Net(lambda net, x: twist(net.between(twist(x))), between=between)
    engine = tk.compile(model, (torch.randn(4),), min_partition=least)
    assert targets(engine) == expected
    assert ("min_partition" in engine.plan.partitions[0].reason) == (len(expected) == 1)
    x = torch.randn(4)
    assert_close(engine(x), run_pytorch(model, x))
    if len(expected) > 1:
        assert len(engine.plan.partitions[1].operators) == least


def test_a_whole_graph_is_never_split():
    assert targets(tk.inspect(torch.relu, (torch.randn(4),), min_partition=9)) == ["own"]


def test_partitions_are_acyclic_and_as_few_as_can_be():
    for seed in range(200):
        draw = random.Random(seed)
        units = [
            (draw.random() < 0.3, False, draw.sample(range(i), min(i, draw.randint(0, 2))), [i])
            for i in range(draw.randint(1, 14))
        ]
        pieces = _native.partition(units, 0)
        place = {unit: index for index, (_, piece) in enumerate(pieces) for unit in piece}
        assert sorted(place) == list(range(len(units)))
        changes = []
        for index, (refused, _, operands, _) in enumerate(units):
            assert pieces[place[index]][0] != refused
            assert all(place[operand] <= place[index] for operand in operands)
            changes.append(max([0, *(changes[o] + (units[o][0] != refused) for o in operands)]))
        # A path that changes sides n times needs n + 1 pieces; two that start apart need one more.
        assert max(changes) + 1 <= len(pieces) <= max(changes) + 2


@pytest.mark.parametrize(
    "keep",
    [
        lambda model: "last",
        lambda model: [model.last[0], nn.Tanh],
        lambda model: ["last.0", "aten::tanh"],
        lambda model: ("last.0", torch.ops.aten.tanh.default),
        lambda model: ["last.0", torch.tanh],
    ],
)
def test_keep_in_torch(keep, device):
    def body(net, x):
        return net.last(net.first(x).relu()).sigmoid() * 2

    model = Net(body, first=nn.Conv2d(3, 8, 3), last=nn.Sequential(nn.Conv2d(8, 4, 1), nn.Tanh()))
    engine = tk.compile(model, (torch.randn(2, 3, 8, 8),), target=device, keep_in_torch=keep(model))
    _, kept, _ = engine.plan.partitions
    assert kept.operators == ("torch.nn.Conv2d.forward", "torch.nn.Tanh.forward")
    assert "keep_in_torch" in kept.reason
    x = torch.randn(2, 3, 8, 8)
    assert_close(engine(x.to(device)), run_pytorch(model, x), 1e-3)  # PyTorch may use TF32.


@pytest.mark.parametrize("keep", ["lats", "aten::gelu", nn.GELU, 3])
def test_keep_in_torch_must_name_something(keep):
    with pytest.raises(tk.InputError, match="keep_in_torch"):
        tk.inspect(sandwich(), (torch.randn(2, 3, 8, 8),), keep_in_torch=keep)


def test_nothing_is_copied_at_the_borders(device):
    x = torch.randn(64, device=device)
    engine = tk.compile(lambda x: twist(twist(x).sin().cos()), (x,), keep_in_torch=twist)
    assert "copy" not in engine.plan.steps
    SEEN.clear()
    engine(x)
    assert SEEN[0][0] == x.data_ptr()


def write_through(x):
    y = x * 2
    bump(y[1])
    bump(x)
    return y.sin() + x


AWKWARD = {
    "several_results": lambda x: [part.abs() * 2 for part in torch.linalg.eigh(x[:3] @ x[:3].T)],
    "size_as_argument": lambda x: twist(x.sin() * 2).reshape(x.shape[0] * 3) + 1,
    "size_from_data": lambda x: (positives(x.sin() + 0.1).exp() * 2).cumsum(0),
    "number_from_data": lambda x: torch.special.zeta(x.abs() + 2, x.abs().max().item() + 1),
    "sparse_between": lambda x: torch.sparse.mm((x @ x.T).relu().to_sparse(), x).sin() + 1,
    "view_of_an_input": lambda x: (twist(x.T).T.reshape(-1), x.T, x),
    "writes": write_through,
    "in_a_branch": lambda x: torch.cond(x.sum() > 0, lambda: twist(x).sin(), lambda: -x, ()),
}


@pytest.mark.parametrize("name", AWKWARD)
def test_awkward_borders(name, device):
    model = AWKWARD[name]
    shapes = {0: "4..9,3"} if name.startswith("size") else None
    engine = tk.compile(model, (torch.randn(4, 3),), target=device, shapes=shapes)
    assert engine.requires == ("pytorch",)
    for shift in (1, -1):
        x = torch.randn(7 if shapes else 4, 3) + shift
        ours, theirs = x.to(device, copy=True), x.clone()
        assert_close(engine(ours), model(theirs), 1e-4)
        assert_close(ours, theirs)


def test_random_numbers_are_drawn_at_each_call():
    engine = tk.compile(lambda x: x + torch.rand(9) - torch.rand(9), (torch.ones(9),), check=False)
    x = torch.zeros(9)
    torch.manual_seed(1)
    results = [engine(x), engine(x)]
    torch.manual_seed(1)
    assert_close(results, [torch.rand(9) - torch.rand(9) for _ in range(2)])


def test_random_numbers_are_drawn_in_the_models_order():
    def model(x):
        return torch.rand_like(twist(x).sin().cos()) - 2 * torch.rand(9)

    engine = tk.compile(model, (torch.ones(9),), check=False)
    results = []
    for function in (engine, model):
        torch.manual_seed(1)
        results.append(function(torch.zeros(9)))
    assert_close(*results)


def test_pytorchs_errors_reach_the_caller(device):
    engine = tk.compile(torch.linalg.cholesky, (torch.eye(3),), target=device)
    with pytest.raises(RuntimeError, match="positive-definite"):
        engine(-torch.eye(3, device=device))
    assert_close(engine(torch.eye(3, device=device) * 4), torch.eye(3) * 2)


def test_threads_and_arrays_after_loading(device, tmp_path):
    model = sandwich()
    tk.compile(model, (torch.randn(2, 3, 8, 8),), target=device).save(tmp_path / "split.kiln")
    engine = tk.load(tmp_path / "split.kiln", threads=1)
    inputs = [torch.randn(2, 3, 8, 8) for _ in range(24)]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda x: engine(x.numpy()), inputs))
    for x, result in zip(inputs, results, strict=True):
        assert isinstance(result, np.ndarray)
        assert_close(torch.from_numpy(result), run_pytorch(model, x))


def test_loading_says_what_is_missing(tmp_path):
    path = tmp_path / "split.kiln"
    tk.compile(sandwich(), (torch.randn(2, 3, 8, 8),)).save(path)

    def failure(*command):
        result = subprocess.run([*command, path], capture_output=True, text=True, check=False)
        assert result.returncode == 1
        return result.stderr

    load = "import sys, tensorkiln as tk; {}; tk.load(sys.argv[1])"
    hidden = failure(sys.executable, "-c", load.format("sys.modules['torch'] = None"))
    assert "UnsupportedError: the engine leaves some operators to PyTorch" in hidden
    unknown = failure(sys.executable, "-c", load.format("pass"))
    assert "fallback_tests::twist.default" in unknown
    assert "import the library that registers it" in unknown
    command = Path(os.environ.get("TENSORKILN_BUILD", "build"), "bin", "tensorkiln")
    if command.exists():
        assert "requires pytorch" in failure(command, "bench")
