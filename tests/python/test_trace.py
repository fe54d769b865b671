import linecache
import logging
import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F
from backends import Net, randomized
from torch import nn

import tensorkiln as tk

EXAMPLE = Path(__file__).parents[2] / "examples" / "trace.py"
RECORD = re.compile(
    r"^Found '(.+)' \((.+)\) in function '(.+):'\n(.+): (\d+)(?:\n>   (.+))?$", re.M
)


def trace(capfd, model, *inputs):
    """(name, status, function, file, line, source) for each record."""
    tk.compile(model, inputs, log_level="verbose")
    return RECORD.findall(capfd.readouterr().err)


def names(records):
    return [record[0] for record in records]


def test_the_example_reports_each_call_once_in_order():
    done = subprocess.run([sys.executable, EXAMPLE], capture_output=True, text=True, check=True)
    lines = [line.strip() for line in EXAMPLE.read_text().splitlines()]
    calls = [
        ("torch.nn.Conv2d.forward", "forward", "t = self.layers(t)"),
        ("torch.nn.BatchNorm2d.forward", "forward", "t = self.layers(t)"),
        ("torch.nn.ReLU.forward", "forward", "t = self.layers(t)"),
        ("torch.Tensor.__add__", "forward", "t = t + t"),
        ("torch.cat", "forward", "t = torch.cat([t, t], 1)"),
        ("torch.Tensor.__sub__", "difference", "return a - b"),
    ]
    expected = "".join(
        f"\nFound '{name}' (converter available) in function '{function}:'\n"
        f"{EXAMPLE}: {lines.index(source) + 1}\n>   {source}\n"
        for name, function, source in calls
    )
    assert done.stderr.startswith(expected)
    fates = done.stderr.removeprefix(expected)
    assert "Found" not in fates
    assert re.search(r"BatchNorm2d.forward .*: folded", fates)
    assert re.search(r"ReLU.forward .*: fused into kernel \d+ \(conv", fates)
    assert float(done.stdout.split()[-1]) <= 1e-6


def test_the_example_with_a_result_that_is_not_zero(fp32_backend):
    model = randomized(runpy.run_path(str(EXAMPLE))["Model"]())

    def variant(net, x):
        t = net.layers(x)
        return torch.cat([t + t, t], 1) - torch.cat([x, t * t], 1)

    for net in (model, Net(variant, layers=model.layers)):
        engine = fp32_backend.compile(net, torch.randn(3, 3, 3, 3))
        x = torch.randn(3, 3, 3, 3) / 4
        expected = net(x)
        assert (fp32_backend.run(engine, x) - expected).abs().max() <= 1e-6
    assert expected.abs().max() > 0.1


def test_operators_are_spelled_as_they_were_written(capfd):
    def model(x, y):
        z = x.add(y) * 2
        z = 2 * z.relu()
        z += 1 - x
        z = -z @ y / z.shape[0]
        z[0] = F.gelu(z.T[1])
        return (1 / z) ** 2 >= torch.mul(x, y)

    methods = "add __mul__ relu __rmul__ __rsub__ __iadd__ __neg__ __matmul__ __truediv__ T"
    assert names(trace(capfd, model, torch.randn(3, 3), torch.randn(3, 3))) == [
        *(f"torch.Tensor.{name}" for name in [*methods.split(), "__getitem__"]),
        "torch.nn.functional.gelu",
        *(f"torch.Tensor.{name}" for name in ("__setitem__", "__rtruediv__", "__pow__")),
        "torch.mul",
        "torch.Tensor.__ge__",
    ]


def test_layers_that_compute_nothing_are_reported_as_removed(capfd):
    relu = nn.ReLU()
    model = nn.Sequential(nn.Identity(), relu, relu, nn.Dropout(), nn.Flatten()).eval()
    tk.compile(model, torch.randn(2, 3, 4), log_level="verbose")
    log = capfd.readouterr().err
    records = RECORD.findall(log)
    kinds = ["Identity", "ReLU", "ReLU", "Dropout", "Flatten"]
    assert names(records) == [f"torch.nn.{kind}.forward" for kind in kinds]
    assert {record[5] for record in records} == {
        'tk.compile(model, torch.randn(2, 3, 4), log_level="verbose")'
    }
    assert re.search(r"Identity.forward .*: removed", log)
    assert re.search(r"Dropout.forward .*: removed", log)


def test_a_missing_converter_is_traced_before_the_error(capfd):
    def model(x):
        return torch.special.bessel_j0(x.square()).relu()

    with pytest.raises(tk.UnsupportedError):
        tk.compile(model, torch.randn(3), fallback=False, log_level="verbose")
    assert [record[:2] for record in RECORD.findall(capfd.readouterr().err)] == [
        ("torch.Tensor.square", "converter available"),
        ("torch.special.bessel_j0", "no converter available"),
        ("torch.Tensor.relu", "converter available"),
    ]


@pytest.mark.parametrize("has_text", [True, False], ids=["notebook", "no-source"])
def test_code_that_is_in_no_file(capfd, monkeypatch, has_text):
    name, text = f"<cell-{has_text}>", "def model(x):\n    return x * x\n"
    if has_text:  # This is how IPython makes a cell's text known.
        monkeypatch.setitem(linecache.cache, name, (len(text), None, text.splitlines(True), name))
    scope = {}
    exec(compile(text, name, "exec"), scope)
    source = "return x * x" if has_text else ""
    assert trace(capfd, scope["model"], torch.randn(3)) == [
        ("torch.Tensor.__mul__", "converter available", "model", name, "2", source)
    ]


def test_an_exported_program_gives_aten_names_and_its_stored_frames(capfd):
    class Model(nn.Module):
        def forward(self, x):
            y = x.square()
            return y + x

    program = torch.export.export(Model(), (torch.randn(3),))
    records = trace(capfd, program, torch.randn(3))
    assert [(record[0], record[3], record[5]) for record in records] == [
        ("aten.square.default", __file__, "y = x.square()"),
        ("aten.add.Tensor", __file__, "return y + x"),
    ]
    assert not any("custom" in node.meta for node in program.graph.nodes)


def test_the_plan_names_the_module_and_the_line():
    model = Net(lambda net, x: net.block(x), block=nn.Sequential(nn.Identity(), nn.Linear(4, 4)))
    assert re.search(r"block\.1 +test_trace.py:\d+", str(tk.compile(model, torch.randn(2, 4)).plan))


def test_the_default_level_is_silent(capfd, recwarn):
    tk.compile(lambda x: x.square(), torch.randn(3))
    assert tuple(capfd.readouterr()) == ("", "")
    assert not recwarn.list


def test_the_level_can_come_from_the_environment(capfd, monkeypatch):
    monkeypatch.setenv("TENSORKILN_LOG", "verbose")
    tk.compile(torch.relu, torch.randn(3))
    assert names(RECORD.findall(capfd.readouterr().err)) == ["torch.relu"]
    tk.compile(torch.relu, torch.randn(3), log_level="error")
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("level", [logging.DEBUG, logging.INFO, logging.ERROR])
def test_records_show_once_however_logging_is_configured(capfd, monkeypatch, level):
    monkeypatch.setattr(logging.root, "handlers", [])
    monkeypatch.setattr(logging.root, "level", logging.root.level)
    logging.basicConfig(level=level)
    assert names(trace(capfd, torch.relu, torch.randn(3))) == ["torch.relu"]


def test_the_users_own_handler_takes_the_records(capfd, monkeypatch):
    messages = []
    handler = logging.Handler()
    handler.emit = lambda record: messages.append(record.getMessage())
    monkeypatch.setattr(logging.getLogger("tensorkiln"), "handlers", [handler])
    assert trace(capfd, torch.relu, torch.randn(3)) == []
    assert messages[0].startswith("\nFound 'torch.relu'")
    assert any("What became" in message for message in messages)
