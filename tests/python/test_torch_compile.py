"""The backend of `torch.compile`."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from backends import assert_close, randomized, relative_error
from torch import nn

import tensorkiln as tk


@pytest.fixture(autouse=True)
def _fresh():
    torch.compiler.reset()
    with torch.no_grad():
        yield


def compiled(model, **options):
    return torch.compile(model, backend="tensorkiln", options={"log_level": "info", **options})


def branching(x):
    y = x.sin() * 2
    if y.sum() > 0:
        return y.cos()
    return y - 1


def test_it_compiles_around_a_branch_on_values(device, capsys):
    x = torch.rand(3, 4, device=device)
    with pytest.raises(tk.UnsupportedError, match='backend="tensorkiln"'):
        tk.compile(branching, x)
    model = compiled(branching)
    for each in (x, -x, x / 2):
        assert_close(model(each), branching(each))
    log = capsys.readouterr().err
    assert log.count("Planned") == 3
    assert "PyTorch runs" not in log


@pytest.mark.parametrize("freeze", [False, True])
def test_it_follows_the_weights_and_the_shapes(device, freeze, capsys):
    layers = nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.ReLU(), nn.Flatten(), nn.Linear(16, 2)
    model = randomized(nn.Sequential(*layers)).to(device)
    fast = compiled(model, freeze_weights=freeze)

    def compare(batch):
        x = torch.randn(batch, 3, 4, 4)
        ours = fast(x.to(device)).cpu()
        weights = {name: each.cpu() for name, each in model.state_dict().items()}
        assert relative_error(ours, torch.func.functional_call(model, weights, x)) < 1e-4

    compare(2)
    model[0].weight.mul_(2)
    model[1].running_mean.add_(1)
    compare(2)
    if not freeze:
        model[4].weight.data.mul_(3)
    compare(5)
    log = capsys.readouterr().err
    assert log.count("Planned") == 2 + freeze
    assert "PyTorch runs" not in log


def test_an_operator_with_no_converter_runs_in_pytorch(capsys):
    def model(x):
        x = x + 1
        return torch.linalg.matrix_exp(x)

    fast = compiled(model)
    for x in torch.randn(2, 3, 3):
        assert_close(fast(x), model(x))
    log = capsys.readouterr().err
    assert log.count("leaves these calls to PyTorch") == 1
    assert "return torch.linalg.matrix_exp(x)" in log
    assert "has no converter" in log


def test_views_and_strides_survive_a_graph_break():
    def model(x):
        row = x[0]
        torch._dynamo.graph_break()
        row.add_(1)
        turned = x.t() * 2
        torch._dynamo.graph_break()
        return turned.t().view(-1) + 1

    ours = torch.randn(3, 4)
    theirs = ours.clone()
    assert_close((compiled(model)(ours), ours), (model(theirs), theirs))


def test_gradients_are_left_to_pytorch(capsys):
    with torch.enable_grad():
        x = torch.randn(3, requires_grad=True)
        compiled(lambda x: x.sin().sum())(x).backward()
    assert_close(x.grad, x.cos())
    assert "needs gradients" in capsys.readouterr().err


def test_gradients_reach_through_a_written_argument():
    def model(total, x):
        total[1:] += x

    with torch.enable_grad():
        total, x = torch.zeros(4), torch.randn(3, requires_grad=True)
        compiled(model)(total, x)
        (total * total).sum().backward()
    assert_close(x.grad, 2 * x)


def test_a_function_that_switches_gradients_off_is_compiled(capsys):
    layer, x = nn.Linear(3, 2), torch.randn(4, 3)

    def model(x):
        with torch.no_grad():
            return layer(x).relu()

    with torch.enable_grad():
        assert_close(compiled(model)(x), model(x))
        assert torch.is_grad_enabled()
    log = capsys.readouterr().err
    assert log.count("Planned") == 1
    assert "PyTorch runs" not in log


def test_sizes_that_vary_share_engines(device, capsys):
    def model(x, y):
        return (x + y[:, None]).view(x.shape[0] * 2, -1).softmax(1) / x.shape[0]

    fast = compiled(model)
    for rows in (9, 10, 13, 16, 11, 17, 32):
        inputs = torch.randn(rows, 6, device=device), torch.randn(rows, device=device)
        assert_close(fast(*inputs), model(*inputs))
    log = capsys.readouterr().err
    assert log.count("Planned") == 3  # The first size alone, 9..16 and 17..32.
    assert "PyTorch runs" not in log


def test_sizes_that_allow_no_range_and_numbers_that_change(capsys):
    def model(x, count, gain):
        return x.view(-1, 4).sum(0)[:count] * gain

    fast = compiled(model)
    for size, count, gain in ((40, 2, 0.5), (44, 3, 1.5), (48, 2, 2.5), (44, 3, 3.5)):
        x = torch.randn(size)
        assert_close(fast(x, count, gain), model(x, count, gain))
    assert "PyTorch runs" not in capsys.readouterr().err


def test_a_float_that_keeps_changing_stops_causing_builds(capsys, monkeypatch):
    monkeypatch.setattr("tensorkiln._torch.backend._MOST_FLOAT_SETS", 2)
    fast, x = compiled(lambda x, gain: x * gain), torch.randn(3)
    for gain in (0.5, 1.5, 2.5, 3.5, 4.5, 1.5):
        assert_close(fast(x, gain), x * gain)
    log = capsys.readouterr().err
    assert log.count("Planned") == 3
    assert log.count("keeps changing") == 1


def test_the_entry_point_needs_no_import(tmp_path):
    """With the metadata that an installer would write from pyproject.toml."""
    project = (Path(__file__).parents[2] / "pyproject.toml").read_text()
    group, entry = re.search(r"\[project\.entry-points\.(\w+)\]\n(.+)", project).groups()
    info = tmp_path / "tensorkiln-0.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: tensorkiln\nVersion: 0\n")
    (info / "entry_points.txt").write_text(f"[{group}]\n" + entry.replace('"', ""))
    program = """
import sys, torch
assert "tensorkiln" not in sys.modules
fast = torch.compile(lambda x: x.sin() + 1, backend="tensorkiln", options={"log_level": "info"})
x = torch.randn(3)
torch.testing.assert_close(fast(x), x.sin() + 1)
"""
    path = os.pathsep.join([str(tmp_path), str(Path(tk.__file__).parents[1])])
    done = subprocess.run(
        [sys.executable, "-c", program],
        env={**os.environ, "PYTHONPATH": path},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert "Planned" in done.stderr


@pytest.mark.parametrize("options", [{"speed": 11}, {"precision": "fp12"}, {"threads": -1}])
def test_a_bad_option_is_an_error(options):
    with pytest.raises(Exception, match=r"InputError.*must be"):
        compiled(branching, **options)(torch.randn(3))
