"""`tk.profile` names each kernel's lines and work. Its times are only checked for being there."""

import json
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest
import torch
from backends import Net
from custom_operators import build_plugin
from test_cli import tensorkiln
from torch import nn

import tensorkiln as tk


def body(net, x):
    y = net.conv(x).relu()
    return net.head(y.mean((2, 3)))


def test_each_kernel_has_its_lines_and_its_work(device):
    model = Net(body, conv=nn.Conv2d(8, 16, 3), head=nn.Linear(16, 5))
    shapes = {0: ((1, 8), 8, 12, 12)}
    engine = tk.compile(model, torch.randn(2, 8, 12, 12), target=device, shapes=shapes, check=False)
    x = torch.randn(3, 8, 12, 12, device=device)
    profile = tk.profile(engine, x, calls=3)

    assert [kernel.work for kernel in profile.kernels] == engine.plan.steps
    assert [kernel.kernel for kernel in profile.kernels] == engine.plan.kernels
    (conv,) = (kernel for kernel in profile.kernels if kernel.work.startswith("conv"))
    assert conv.operations == 2 * (3 * 16 * 10 * 10) * (8 * 3 * 3)
    assert conv.bytes == 4 * (3 * 8 * 12 * 12 + 16 * 8 * 3 * 3 + 16 + 3 * 16 * 10 * 10)
    assert conv.microseconds > 0
    assert conv.efficiency > 0
    line = body.__code__.co_firstlineno + 1
    assert [(call.module, call.file, call.line) for call in conv.calls] == [
        ("conv", __file__, line),
        ("", __file__, line),
    ]
    assert f"test_profile.py:{line}" in str(profile)
    torch.testing.assert_close(engine(x).cpu(), model(x.cpu()))


def test_a_loop_counts_every_trip(device):
    def repeat(x, count):
        return torch.while_loop(
            lambda i, y: i < count, lambda i, y: (i + 1, y @ x), (count * 0, -x)
        )

    engine = tk.compile(repeat, (torch.eye(4), torch.tensor(2)), target=device, check=False)
    inputs = torch.eye(4, device=device), torch.tensor(7, device=device)
    kernels = tk.profile(engine, inputs, calls=1).kernels
    assert sum(kernel.operations for kernel in kernels) == 7 * 2 * 4**3


def slices(trace, track):
    """The name, start and end of each, in the order in which they end."""
    events = trace["traceEvents"]
    (thread,) = (each["tid"] for each in events if each["args"].get("name") == track)
    begun, ended = [], []
    for event in (each for each in events if each["tid"] == thread and each["ph"] in "BE"):
        if event["ph"] == "B":
            begun.append(event)
        else:
            start = begun.pop()
            ended.append((start["name"], start["ts"], event["ts"]))
    assert not begun
    return ended


def test_the_chrome_trace_has_the_kernels_inside_their_modules(tmp_path):
    inner = nn.Sequential(nn.Linear(4, 8), nn.Linear(8, 4))
    engine = tk.compile(
        nn.Sequential(inner, nn.Linear(4, 2)).eval(), torch.ones(2, 4), target="cpu"
    )
    profile = tk.profile(engine, torch.ones(2, 4), calls=1)
    profile.save_chrome_trace(tmp_path / "python.json")
    engine.save(tmp_path / "net.kiln")
    tensorkiln("bench", tmp_path / "net.kiln", "--runs", 1, "--chrome-trace", tmp_path / "cli.json")

    for name in ("cli.json", "python.json"):
        trace = json.loads((tmp_path / name).read_text())
        kernels = slices(trace, "Kernels")
        assert [work for work, _, _ in kernels] == engine.plan.steps
        first, second, last = (kernel[1:] for kernel in kernels)
        assert slices(trace, "Modules") == [
            ("0.0", *first),
            ("0.1", *second),
            ("0", first[0], second[1]),
            ("1", *last),
        ]
        alive = [each["args"]["bytes"] for each in trace["traceEvents"] if each["ph"] == "C"]
        assert alive[1] > alive[0] > alive[-1] == 0
    times = [kernel.microseconds for kernel in profile.kernels]
    assert [end - start for _, start, end in kernels] == pytest.approx(times, abs=1e-3)


@pytest.mark.gpu
def test_a_profiler_hears_each_kernels_name_through_nvtx(tmp_path, monkeypatch):
    model = Net(body, conv=nn.Conv2d(8, 16, 3), head=nn.Linear(16, 5))
    engine = tk.compile(model, torch.randn(2, 8, 12, 12), target="cuda", check=False)
    engine.save(tmp_path / "net.kiln")
    source = Path(__file__).parent / "data" / "nvtx_listener.cpp"
    headers = f"-I{sysconfig.get_path('purelib')}/nvidia/cu13/include"
    listener = build_plugin(source, tmp_path / "listener.so", "g++", "-fPIC", headers)
    monkeypatch.setenv("NVTX_INJECTION64_PATH", str(listener))

    def ranges(calls):
        script = (
            "import sys, numpy, tensorkiln; engine = tensorkiln.load(sys.argv[1])\n"
            f"for _ in range({calls}): engine(numpy.ones((2, 8, 12, 12), 'float32'))"
        )
        arguments = [sys.executable, "-c", script, tmp_path / "net.kiln"]
        lines = subprocess.check_output(arguments, text=True).splitlines()
        assert set(lines[1::2]) == {"pop"}
        return [line.removeprefix("push ") for line in lines[::2]]

    steps = engine.plan.steps
    recorded = ranges(calls=3)[-len(steps) :]
    assert [name.split()[:2] for name in recorded] == [[f"#{i}", s] for i, s in enumerate(steps)]
    line = body.__code__.co_firstlineno + 1
    assert any(name.endswith(f" conv (test_profile.py:{line})") for name in recorded)
    monkeypatch.setenv("TENSORKILN_CUDA_GRAPHS", "off")
    assert ranges(calls=3)[-3 * len(steps) :] == 3 * recorded


@pytest.mark.parametrize("measure", [tk.benchmark, tk.profile])
def test_a_model_in_place_of_its_engine_is_named(measure):
    with pytest.raises(tk.InputError, match="engine must come from compile or load; got ReLU"):
        measure(torch.nn.ReLU(), torch.ones(2))


def test_bad_arguments_are_named():
    engine = tk.compile(torch.neg, torch.ones(2), target="cpu")
    with pytest.raises(tk.InputError, match="calls must be"):
        tk.profile(engine, torch.ones(2), calls=0)
    with pytest.raises(tk.InputError, match=r"expected shape \[2\]"):
        tk.profile(engine, torch.ones(3))
