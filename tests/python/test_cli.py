"""The native command and the C++ example, which run an engine file with no Python."""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest
import torch
from backends import assert_close, randomized, run_pytorch
from torch import nn

import tensorkiln as tk

PROGRAMS = Path(os.environ.get("TENSORKILN_BUILD", Path(__file__).parents[2] / "build")) / "bin"


def command(*arguments, status=0, program="tensorkiln"):
    result = subprocess.run(
        [PROGRAMS / program, *map(str, arguments)], capture_output=True, text=True, check=False
    )
    assert result.returncode == status, result.stderr
    return result


def tensorkiln(*arguments, status=0, program="tensorkiln"):
    """A failure here is an error, and not a mismatch, which has a report."""
    result = command(*arguments, status=status, program=program)
    assert status == 0 or (result.stdout == "" and result.stderr != "")
    return result


def report(*arguments):
    return json.loads(tensorkiln(*arguments, "--json").stdout)


def load(path):
    return torch.from_numpy(np.load(path))


@pytest.fixture(autouse=True)
def _in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def net():
    layers = [nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.ReLU(), nn.Flatten(), nn.Linear(128, 5)]
    return randomized(nn.Sequential(*layers))


def save_net(net, path, **options):
    example = torch.randn(2, 3, 6, 6)
    tk.compile(net, example, shapes={0: "1..4,3,6,6"}, metadata={"by": "me"}, **options).save(path)
    return path


@pytest.fixture(scope="module")
def net_file(net, tmp_path_factory):
    return save_net(net, tmp_path_factory.mktemp("engines") / "net.kiln")


class Pair(nn.Module):
    def forward(self, a, b):
        return {"difference": a - b, "quotient": a / b}


@pytest.fixture(scope="module")
def pair_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("engines") / "pair.kiln"
    tk.compile(Pair(), (torch.randn(2, 3), torch.randn(2, 3))).save(path)
    return path


def test_run_gives_what_pytorch_gives(net, device):
    x = torch.randn(3, 3, 6, 6)
    np.save("x.npy", x)
    summary = report("run", save_net(net, "net.kiln", target=device), "x.npy", "-o", "y.npy")
    expected = run_pytorch(net, x)
    assert_close(load("y.npy"), expected)
    assert summary["device"].startswith(device)
    (output,) = summary["outputs"]
    assert output["shape"] == [3, 5]
    assert output["max"] == pytest.approx(expected.max().item(), abs=1e-5)
    assert output["first"] == pytest.approx(expected.flatten()[:8].tolist(), abs=1e-5)


def test_results_go_to_stdout_and_logs_to_stderr(net_file):
    np.save("x.npy", torch.randn(1, 3, 6, 6))
    quiet, loud = (tensorkiln("run", net_file, "x.npy", *flags) for flags in ([], ["-v"]))
    assert "float32[1, 5]" in quiet.stdout
    assert (quiet.stderr, loud.stdout) == ("", quiet.stdout)
    assert "kernels" in loud.stderr


@pytest.mark.parametrize(
    "arguments",
    [
        ["a.npy", "b.npy"],
        ["b=b.npy", "a=a.npy"],
        ["b.npy", "a=a.npy"],
        ["named.npz"],
        ["compressed.npz"],
        ["unnamed.npz"],
        ["b=named.npz", "a.npy"],
    ],
    ids=" ".join,
)
def test_inputs_go_by_position_or_by_name(pair_file, arguments):
    a, b = torch.randn(2, 3), torch.randn(2, 3)
    np.save("a.npy", a)
    np.save("b.npy", b)
    np.savez("named.npz", b=b, a=a)
    np.savez_compressed("compressed.npz", b=b, a=a)
    np.savez("unnamed.npz", a, b)
    tensorkiln("run", pair_file, *arguments, "-o", "out.npz")
    with np.load("out.npz") as results:
        assert results.files == [output.name for output in tk.load(pair_file).outputs]
        assert_close([torch.from_numpy(y) for y in results.values()], [a - b, a / b])


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
@pytest.mark.parametrize("dtype", ["<f4", ">f4"])
@pytest.mark.parametrize("order", "CF")
def test_every_form_of_npy_is_read(net, net_file, version, dtype, order):
    x = torch.randn(2, 3, 6, 6)
    with open("x.npy", "wb") as file:
        np.lib.format.write_array(file, x.numpy().astype(dtype, order=order), version)
    tensorkiln("run", net_file, "x.npy", "-o", "y.npy")
    assert_close(load("y.npy"), run_pytorch(net, x))


def test_every_type_and_rank_comes_back_unchanged():
    def make():
        types = [torch.bool, torch.uint8, torch.int8, torch.int16, torch.int32, torch.float16]
        arrays = [torch.randint(0, 100, (3, 2)).to(dtype) for dtype in types]
        large = torch.randint(2**60, 2**61, (4,))
        return (*arrays, large, torch.randn((), dtype=torch.float64), torch.randn(0, 3))

    tk.compile(lambda *arrays: [x.clone() for x in arrays], make()).save("copy.kiln")
    inputs = make()
    np.savez("in.npz", *inputs)
    summary = report("run", "copy.kiln", "in.npz", "-o", "out.npz")
    with np.load("out.npz") as results:
        assert_close(tuple(torch.from_numpy(y) for y in results.values()), inputs, 0)
    assert summary["outputs"][6]["first"] == inputs[6].tolist()


def test_float32_stands_in_for_bfloat16():
    tk.compile(lambda x: x + x, torch.randn(5).bfloat16()).save("double.kiln")
    x = torch.randn(5).bfloat16()
    np.save("x.npy", x.float())
    tensorkiln("run", "double.kiln", "x.npy", "-o", "y.npy")
    assert_close(load("y.npy"), (x + x).float(), 0)


def test_a_written_input_is_among_the_results():
    tk.compile(lambda x: x.add_(1) * 2, torch.randn(4)).save("writes.kiln")
    x = torch.randn(4)
    np.save("x.npy", x)
    tensorkiln("run", "writes.kiln", "x.npy", "-o", "out.npz")
    with np.load("out.npz") as results:
        assert_close([torch.from_numpy(y) for y in results.values()], [(x + 1) * 2, x + 1])
    assert_close(load("x.npy"), x, 0)


@pytest.mark.parametrize(
    ("array", "cause"),
    [
        (np.array([{}, None]), "Python objects"),
        (np.zeros(3, dtype=[("a", "f4")]), "records"),
        (np.zeros(3, dtype=np.complex64), "'c8'"),
        (np.array(["text"]), "'U4'"),
        (np.zeros((2, 3, 6, 6)), "expected type float32, got float64"),
        (np.zeros((5, 3, 6, 6), np.float32), "expected shape [1..4, 3, 6, 6], got [5, 3, 6, 6]"),
    ],
)
def test_a_wrong_array_is_refused_and_the_old_result_kept(net_file, array, cause):
    np.save("x.npy", array)
    Path("y.npy").write_text("precious")
    assert cause in tensorkiln("run", net_file, "x.npy", "-o", "y.npy", status=1).stderr
    assert Path("y.npy").read_text() == "precious"


@pytest.mark.parametrize(
    ("name", "damage", "cause"),
    [
        ("x.npy", lambda data: b"", "empty"),
        ("x.npy", lambda data: data[:4], "truncated"),
        ("x.npy", lambda data: data[:40], "truncated"),
        ("x.npy", lambda data: data[:-1], "truncated"),
        ("x.npy", lambda data: data + data, "follow"),
        ("x.npy", lambda data: b"1,2,3\n", "not a .npy"),
        ("x.npy", lambda data: data.replace(b"(2,", b"(-,"), "malformed"),
        ("x.npy", lambda data: data.replace(b"Y\x01", b"Y\x09", 1), "version 9"),
        ("x.npz", lambda data: data[:-30], "truncated"),
        ("x.npz", lambda data: data[:400] + bytes([data[400] ^ 1]) + data[401:], "damaged"),
    ],
)
def test_a_damaged_array_file_is_refused_by_name(net_file, name, damage, cause):
    (np.save if name.endswith("npy") else np.savez)(name, torch.randn(2, 3, 6, 6))
    Path(name).write_bytes(damage(Path(name).read_bytes()))
    message = tensorkiln("run", net_file, name, status=1).stderr
    assert name in message
    assert cause in message


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        (["run", "x.npy"], 1, "no array was given for input 'b'"),
        (["run", "x.npy", "x.npy", "x.npy"], 1, "expected 2 inputs (a, b), got 3"),
        (["run", "c=x.npy"], 1, "no input 'c'; its inputs are: a, b"),
        (["run", "a=x.npy", "a=x.npy"], 1, "'a' is given twice"),
        (["run", "absent.npy"], 1, "absent.npy"),
        (["run", "x.npy", "x.npy", "-o", "absent/y.npz"], 1, "cannot write absent/y.npz"),
        (["run", "x.npy", "x.npy", "-o", "y.npy"], 2, "2 results"),
        (["run", "-o", "y.txt"], 2, ".npy or .npz"),
        (["run", "--target", "tpu"], 2, "tpu"),
        (["run", "--tune", "some"], 2, "some"),
        (["run", "--threads", "-1"], 2, "--threads"),
        (["bench", "--runs", "0"], 2, "--runs"),
        (["bench", "--shape", "a=2x3"], 2, "--shape"),
        (["bench", "--shape", "a=2,4"], 1, "float32[2, 3]"),
        (["polish"], 2, "polish"),
    ],
)
def test_bad_arguments_are_named(pair_file, arguments, status, cause):
    np.save("x.npy", torch.randn(2, 3))
    assert cause in tensorkiln(arguments[0], pair_file, *arguments[1:], status=status).stderr


def test_help_succeeds_and_no_command_is_bad_usage():
    assert "bench" in tensorkiln("--help").stdout
    assert "run, bench" in tensorkiln(status=2).stderr


@pytest.mark.parametrize("command", ["run", "bench", "inspect", "tune"])
def test_a_damaged_engine_is_refused_and_left_alone(net_file, command):
    cut = net_file.read_bytes()[:-1]
    Path("cut.kiln").write_bytes(cut)
    assert "cut.kiln: it is truncated" in tensorkiln(command, "cut.kiln", status=1).stderr
    assert Path("cut.kiln").read_bytes() == cut


def test_bench_reports_the_shapes_that_it_timed(net, device):
    path = save_net(net, "net.kiln", target=device)
    np.save("x.npy", torch.randn(1, 3, 6, 6))
    name = tk.load(path).inputs[0].name
    for arguments, batch in [([], 2), (["x.npy"], 1), (["--shape", f"{name}=4,3,6,6"], 4)]:
        result = report("bench", path, *arguments, "--runs", 7, "--warmup", 1)
        assert (result["runs"], result["shapes"]) == (7, {name: [batch, 3, 6, 6]})
        assert result["device"].startswith(device)
        times = [result["latency_ms"][key] for key in ("min", "p50", "p90", "p99", "max")]
        assert times == sorted(times)
        assert result["runs_per_second"] == pytest.approx(1000 / result["latency_ms"]["mean"])
    assert "p50" in tensorkiln("bench", path, "--runs", 1).stdout
    kernels = report("bench", path, "--runs", 1, "--profile")["kernels"]
    assert [kernel["work"] for kernel in kernels] == tk.load(path).plan.steps
    assert any(call["line"] for kernel in kernels for call in kernel["calls"])


def test_inspect_shows_a_gpu_plan_with_no_gpu(net):
    path = save_net(net, "gpu.kiln", target="cuda", tune="none")
    found = report("inspect", path)
    assert (found["target"], found["metadata"]) == ("cuda", {"by": "me"})
    assert found["inputs"][0]["shape"][0] == {"min": 1, "max": 4, "opt": 2}
    calls = [call["call"] for step in found["steps"] for call in step["calls"]]
    assert "torch.nn.Conv2d.forward" in calls
    assert "float32[1..4, 3, 6, 6]" in tensorkiln("inspect", path).stdout


def test_tune_writes_an_engine_that_gives_the_same_results(net, device):
    before = Path(save_net(net, "net.kiln", target=device, tune="none")).read_bytes()
    tuned = report("tune", "net.kiln", "-o", "tuned.kiln")
    assert (tuned["choices"] > 0) == (device == "cuda")
    assert Path("net.kiln").read_bytes() == before
    tensorkiln("tune", "net.kiln")
    x = torch.randn(4, 3, 6, 6)
    for path in ("net.kiln", "tuned.kiln"):
        assert_close(torch.from_numpy(tk.load(path)(x.numpy())), run_pytorch(net, x))


def test_with_no_gpu_a_gpu_engine_runs_on_the_cpu_but_is_not_tuned(net, monkeypatch):
    before = Path(save_net(net, "gpu.kiln", target="cuda", tune="none")).read_bytes()
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    x = torch.randn(1, 3, 6, 6)
    np.save("x.npy", x)
    assert "will run on the CPU" in tensorkiln("run", "gpu.kiln", "x.npy", "-o", "y.npy").stderr
    assert_close(load("y.npy"), run_pytorch(net, x))
    assert "cuda target cannot run here" in tensorkiln("tune", "gpu.kiln", status=1).stderr
    assert Path("gpu.kiln").read_bytes() == before


def test_the_cpp_example_gives_what_pytorch_gives(net, device):
    path = save_net(net, "net.kiln", target=device)
    printed = tensorkiln(path, program="run_engine").stdout.split()[1:]
    ramp = torch.arange(216).reshape(2, 3, 6, 6) / 216
    assert_close(torch.tensor([float(text) for text in printed]), run_pytorch(net, ramp).flatten())
    assert "absent.kiln" in tensorkiln("absent.kiln", program="run_engine", status=1).stderr
