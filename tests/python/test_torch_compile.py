"""The backend of `torch.compile`."""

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


def test_a_part_that_is_not_supported_runs_in_pytorch(capsys):
    def model(x):
        x = x + 1
        return torch.linalg.matrix_exp(x)

    fast = compiled(model)
    for x in torch.randn(2, 3, 3):
        assert_close(fast(x), model(x))
    log = capsys.readouterr().err
    assert log.count("PyTorch runs") == 1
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


@pytest.mark.parametrize("options", [{"speed": 11}, {"precision": "fp12"}, {"threads": -1}])
def test_a_bad_option_is_an_error(options):
    with pytest.raises(Exception, match=r"InputError.*must be"):
        compiled(branching, **options)(torch.randn(3))
