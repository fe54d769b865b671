"""Saving and loading from Python. The C++ tests go through the format byte by byte."""

import resource
import subprocess
import sys

import numpy as np
import pytest
import torch
from backends import Net, assert_close, relative_error, run_pytorch
from torch import nn

import tensorkiln as tk


@pytest.fixture
def net():
    return Net(
        lambda net, x: net.head((net.norm(net.conv(x)) + x).relu().mean((2, 3))),
        conv=nn.Conv2d(8, 8, 3, padding=1),
        norm=nn.BatchNorm2d(8),
        head=nn.Linear(8, 5),
    )


@pytest.fixture
def path(tmp_path):
    return tmp_path / "net.kiln"


def image(batch=2):
    return torch.randn(batch, 8, 7, 7)


def test_a_loaded_engine_keeps_its_ranges_and_results(net, path, device):
    shapes = {0: "1..4,8,7,7"}
    engine = tk.compile(net, image(), target=device, shapes=shapes, metadata={"ключ": "100%"})
    engine.save(path)
    loaded = tk.load(path)
    assert (loaded.inputs, loaded.outputs) == (engine.inputs, engine.outputs)
    assert loaded.metadata == {"ключ": "100%"}
    for batch in (1, 3, 4):
        x = image(batch)
        assert_close(loaded(x.to(device)), run_pytorch(net, x))


def test_loading_needs_no_pytorch(net, path, tmp_path):
    tk.compile(net, image()).save(path)
    x = image()
    np.save(tmp_path / "x.npy", x)
    program = (
        "import sys; sys.modules['torch'] = None\n"
        "import numpy as np, tensorkiln as tk\n"
        "np.save(sys.argv[3], tk.load(sys.argv[1])(np.load(sys.argv[2])))"
    )
    arguments = [path, tmp_path / "x.npy", tmp_path / "y.npy"]
    subprocess.run([sys.executable, "-c", program, *arguments], check=True)
    assert_close(torch.from_numpy(np.load(tmp_path / "y.npy")), run_pytorch(net, x))


def test_half_precision_halves_the_file_and_runs_on_another_target(path):
    model = nn.Linear(256, 256).eval()
    sizes = {}
    for precision in ("fp32", "fp16"):
        engine = tk.compile(
            model, torch.randn(2, 256), target="cuda", precision=precision, tune="none"
        )
        engine.save(path)
        sizes[precision] = path.stat().st_size
    assert sizes["fp32"] - sizes["fp16"] > 0.99 * 256 * 256 * 2
    x = torch.randn(2, 256)
    assert relative_error(tk.load(path, target="cpu")(x), run_pytorch(model, x)) < 1e-3


def test_saving_over_the_file_of_a_running_engine_leaves_it_whole(net, path):
    tk.compile(net, image()).save(path)
    loaded = tk.load(path)
    tk.compile(torch.neg, image()).save(path)
    x = image()
    assert_close(loaded(x), run_pytorch(net, x))
    assert_close(tk.load(path)(x), -x)


def test_a_failed_save_leaves_the_old_file_and_nothing_else(net, path):
    engine = tk.compile(net, image())
    path.write_text("precious")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
    try:
        with pytest.raises(tk.Error, match=r"net\.kiln: File too large"):
            engine.save(path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert path.read_text() == "precious"
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda data: b"", "empty"),
        (lambda data: data[: len(data) // 2], "truncated"),
        (lambda data: data + b"\n", "follow its end"),
        (lambda data: data[:-1] + bytes([data[-1] ^ 1]), "checksum"),
        (lambda data: b"PK\x03\x04" + data, "not an engine file"),
    ],
)
def test_a_damaged_file_is_a_format_error(net, path, damage, cause):
    tk.compile(net, image()).save(path)
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(tk.FormatError, match=rf"net\.kiln: .*{cause}"):
        tk.load(path)


def test_a_missing_file_or_a_folder_is_an_input_error(path):
    with pytest.raises(tk.InputError, match=r"net\.kiln: No such file"):
        tk.load(path)
    with pytest.raises(tk.InputError, match="a folder"):
        tk.load(path.parent)
