"""The example programs. tests/python runs the others: trace.py, custom_kernel and run_engine."""

import re
import runpy
import sys

import pytest
from checkout import ROOT


def run_example(name, monkeypatch):
    monkeypatch.setattr(sys, "argv", [name])
    runpy.run_path(str(ROOT / "examples" / name), run_name="__main__")


def test_the_demo_sees_a_cat(monkeypatch, capsys):
    run_example("classify.py", monkeypatch)
    printed = capsys.readouterr().out
    assert re.search(r"PyTorch\n.*cat", printed)
    bound = 1e-3 if "in fp32\n" in printed else 1e-2
    assert float(re.search(r"(\S+) \(relative L2\)", printed)[1]) < bound


def test_fashion_mnist_is_evaluated(monkeypatch, capsys):
    with pytest.raises(SystemExit) as stop:
        run_example("evaluate_fashion_mnist.py", monkeypatch)
    assert stop.value.code == 0
    assert capsys.readouterr().out.count(": 10000 samples") == 2
