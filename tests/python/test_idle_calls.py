"""What makes no sense at inference: it is removed, costs nothing, and is reported once."""

import re

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from backends import Net, randomized
from onnx_models import normal, parse
from test_cli import tensorkiln
from test_mxnet_files import write_symbol
from torch import nn

import tensorkiln as tk

REMOVED = "Removed, since they do nothing at inference: "
HINT = " The log level 'info' shows where.\n"
CONCATENATIONS = "concatenations of one input or none"


def plain(net, x):
    y = net.first(x).relu()
    return net.second(y) + y


def padded(net, x):
    y = net.drop(net.first(net.same(x).contiguous())).relu().clone()
    z = torch.cat([net.second(torch.cat([y[:, :0], F.dropout2d(y, training=False)], 1))])
    return net.drop(z) + y.detach()


def network(body):
    convolutions = {name: nn.Conv2d(8, 8, 3, padding=1) for name in ("first", "second")}
    return Net(body, drop=nn.Dropout(), same=nn.Identity(), **convolutions)


def image():
    return (torch.randn(2, 8, 6, 5),)


def cost(plan):
    return plan.steps, plan.activation_bytes


def test_they_cost_nothing(backend):
    with_them, without = (backend.check(network(body), image).plan for body in (padded, plain))
    assert cost(with_them) == cost(without)


@pytest.mark.parametrize("exported", [False, True])
def test_one_warning_counts_them(capfd, exported):
    model = torch.export.export(network(padded), image()) if exported else network(padded)
    tk.compile(model, image())
    # Export keeps no trace of nn.Identity, nor of a contiguous that has nothing to do.
    others = ("1 identity", "1 copy") if exported else ("2 identities", "2 copies")
    counts = f"3 dropouts, {others[0]}, 2 {CONCATENATIONS}, {others[1]}."
    assert capfd.readouterr().err == REMOVED + counts + HINT


def test_info_gives_their_lines(capfd):
    def model(x):
        for _ in range(3):
            x = F.dropout(x.exp(), training=False)
        return x.clone() + 1

    tk.compile(model, torch.randn(3), log_level="info")
    first = model.__code__.co_firstlineno
    assert capfd.readouterr().err.splitlines()[:3] == [
        REMOVED + "3 dropouts, 1 copy.",
        f"  torch.nn.functional.dropout at {__file__}:{first + 2}, in model: "
        "x = F.dropout(x.exp(), training=False) (3 times)",
        f"  torch.Tensor.clone at {__file__}:{first + 3}, in model: return x.clone() + 1",
    ]
    tk.compile(model, torch.randn(3), log_level="error")
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize(
    ("model", "options"),
    [
        (lambda x: torch.cat([x, x[:0], x]), {}),
        (lambda x: [torch.cat([x, x]), x.exp()][1], {}),
        (lambda x: torch.cat([x, x[2:]]), {"shapes": {0: "2..9"}}),
        (lambda x: F.dropout(x), {"check": False}),
        (lambda x: x.clone().exp(), {"keep_in_torch": "aten::clone"}),
    ],
    ids=["two pieces", "unused", "sometimes empty", "random", "kept"],
)
def test_what_does_something_is_not_counted(capfd, model, options):
    tk.compile(model, torch.randn(4), **options)
    assert REMOVED not in capfd.readouterr().err


def onnx_graph(nodes, element="float"):
    return parse(f"g ({element}[2, 3] x, {element}[2, 0] e) => ({element}[] y) {{ {nodes} }}")


@pytest.mark.parametrize("element", ["float", "float16"])
def test_in_an_onnx_model(capfd, element):
    nodes = "a = Exp(x) b = Dropout(a) c = Identity(b) d = Concat<axis=1>(c) "
    nodes += "f = Concat<axis=1>(e, d) y = Softmax(f)"
    plan = tk.inspect(onnx_graph(nodes, element), target="cuda", log_level="info")
    log = capfd.readouterr().err
    assert f"{REMOVED}1 dropout, 1 identity, 2 {CONCATENATIONS}.\n" in log
    assert "  onnx::Dropout at <ModelProto>, in node 'b'\n" in log
    without = onnx_graph("a = Exp(x) y = Softmax(a)", element)
    assert cost(plan) == cost(tk.inspect(without, target="cuda"))


def test_in_an_mxnet_model_by_the_command(tmp_path):
    idle = [(name, [i + 1], {}) for i, name in enumerate(["Dropout", "_copy", "Concat"])]
    path = write_symbol(tmp_path / "a.json", "x", ("exp", [0], {}), *idle, ("sin", [4], {}))
    built = tmp_path / "a.kiln"
    log = tensorkiln("build", path, "--shape", "2,3", "--target", "cpu", "-o", built).stderr
    assert log == f"{REMOVED}1 dropout, 1 identity, 1 concatenation of one input or none.{HINT}"
    assert tk.load(built).plan.steps == ["exp+sin"]
    assert tensorkiln("inspect", built).stderr == ""


class Moody(nn.Module):
    def forward(self, x):
        return x * 2 if self.training else x


def test_training_mode_gets_a_warning_of_its_own(capfd):
    model, x = nn.Sequential(nn.Sequential(Moody())), torch.randn(3)
    advice = " is in training mode, and is compiled so; call model.eval().\n"
    assert torch.equal(tk.compile(model, torch.randn(3))(x), x * 2)
    assert capfd.readouterr().err == "The model" + advice
    model.eval()[0][0].train()
    tk.compile(model, x)
    assert capfd.readouterr().err == "The model's '0.0'" + advice
    assert torch.equal(tk.compile(model.eval(), torch.randn(3))(x), x)
    assert capfd.readouterr().err == ""


def test_a_program_from_eval_mode_gets_none(capfd):
    program = torch.export.export(randomized(nn.BatchNorm1d(3)), (torch.randn(2, 3),))
    for model in (program, program.module()):
        tk.compile(model, torch.randn(2, 3))
    assert capfd.readouterr().err == ""


def test_an_onnx_model_from_training_mode(capfd):
    statistics = {name: normal(3) ** 2 + i for i, name in enumerate("sbmv")}
    graph = "g (float[2, 3] x) => (float[] y) {{ {} }}"
    norm = graph.format("y, p, q = BatchNormalization<training_mode=1>(x, s, b, m, v)")
    tk.compile(parse(norm, **statistics))
    assert re.fullmatch(r".* exported in training mode: the node 'y' .*\n", capfd.readouterr().err)
    with pytest.raises(tk.UnsupportedError, match="in training mode it is random"):
        tk.compile(parse(graph.format('y = Dropout(x, "", t)'), t=np.True_))
