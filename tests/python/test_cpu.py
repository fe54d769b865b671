"""The CPU target as a Python program meets it."""

import subprocess
import sys

import numpy as np
import pytest
import torch
from torch import nn

import tensorkiln as tk

FORKING_PROGRAM = """
import ctypes, os, signal, sys
import numpy as np

def use_engine():
    import tensorkiln
    engine = tensorkiln.load(sys.argv[1], threads=2)
    assert np.allclose(engine(np.load(sys.argv[2])), np.load(sys.argv[3]), atol=1e-4)

# Another library leaves this thread a pool of OpenMP threads.
nothing = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(lambda _: None)
ctypes.CDLL("libgomp.so.1").GOMP_parallel(nothing, None, 2, 0)
for generation in range(2):
    if child := os.fork():
        os._exit(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
    signal.alarm(120)  # The fault to be found is a hang.
    use_engine()
"""


def test_a_child_that_first_imports_the_package_after_the_fork_does_not_hang(tmp_path):
    model, x = nn.Conv2d(16, 32, 3).eval(), torch.randn(1, 16, 40, 40)
    paths = [tmp_path / name for name in ("net.kiln", "x.npy", "y.npy")]
    tk.compile(model, torch.randn_like(x), target="cpu").save(paths[0])
    np.save(paths[1], x.numpy())
    np.save(paths[2], model(x).detach().numpy())
    subprocess.run([sys.executable, "-c", FORKING_PROGRAM, *paths], check=True)


def test_far_more_threads_than_cores_are_refused():
    with pytest.raises(tk.InputError, match=r"threads must be from 0 to \d+; got 30000"):
        tk.compile(torch.exp, torch.ones(3), target="cpu", threads=30000)


class Block(nn.Module):
    """An inverted residual, then attention over its pixels."""

    def __init__(self, activation):
        super().__init__()
        self.stem = nn.Conv2d(16, 16, 1)
        self.body = nn.Sequential(
            nn.Conv2d(16, 96, 1),
            activation,
            nn.Conv2d(96, 96, 3, padding=1, groups=96),
            activation,
            nn.Conv2d(96, 16, 1),
        )
        self.mix = nn.Conv2d(16, 16, 3, padding=1)
        self.norm = nn.LayerNorm(16)

    def forward(self, x):
        x = self.stem(x)
        x = self.mix(x + self.body(x))
        tokens = self.norm(x.flatten(2).mT).unsqueeze(1)
        return nn.functional.scaled_dot_product_attention(tokens, tokens, tokens)


@pytest.mark.parametrize(
    "activation",
    [nn.ReLU6(), nn.SiLU(), nn.GELU(), nn.GELU("tanh"), nn.Hardswish(), nn.PReLU(96)],
    ids=repr,
)
@torch.no_grad()
def test_pytorch_layers_reach_the_fused_kernels(activation):
    torch.manual_seed(0)
    model, x = Block(activation).eval(), torch.randn(1, 16, 28, 28)
    engine = tk.compile(model, torch.randn_like(x), target="cpu", threads=2, tune="none")
    kernels = [each.kernel.split()[0] for each in tk.profile(engine, x, calls=1).kernels]
    assert kernels == ["formula", "tiled", *["chain"] * 3, "winograd", "normalize", "attention"]
    expected = model(x)
    assert (engine(x) - expected).abs().max() <= 1e-5 * expected.abs().max()


@pytest.mark.parametrize(
    ("layer", "shape"),
    [
        (nn.Conv2d(64, 64, 3, padding=1), (1, 64, 20, 20)),
        (nn.Conv2d(64, 64, 3, stride=2), (1, 64, 20, 20)),
        (nn.Linear(301, 70), (50, 301)),
    ],
)
@torch.no_grad()
def test_bf16_errs_at_most_twice_as_much_as_pytorch(layer, shape):
    x = torch.randn(shape)
    engine = tk.compile(layer.eval(), torch.randn(shape), target="cpu", precision="bf16")
    expected = layer(x)
    with torch.autocast("cpu", torch.bfloat16):
        assert (engine(x) - expected).norm() <= 2 * (layer(x) - expected).norm()


def test_the_profile_marks_what_runs_as_the_reference():
    layer, x = nn.Linear(4, 4).eval(), torch.randn(2, 4)
    assert "!" not in str(tk.profile(tk.compile(layer, x, target="cpu"), x, calls=1))
    text = str(
        tk.profile(tk.compile(layer.double(), x.double(), target="cpu"), x.double(), calls=1)
    )
    assert "reference !" in text
    assert "no fast kernel" in text


def test_sums_of_integers_wrap_and_have_a_kernel():
    def sums(x):
        axes = (None, 0, 1, 2, (0, 2))
        views = (x.permute(2, 0, 1), x[:, ::2], x[:, :1].expand(-1, 4, -1), x > 0)
        return [*(x.sum(each) for each in axes), *(view.sum(1) for view in views), x.sum(2) > 0]

    example, x = torch.randint(-(2**62), 2**62, (2, 3, 5, 7000))
    engine = tk.compile(sums, example, target="cpu", fallback=False)
    tk.testing.assert_close(engine(x), sums(x))
    assert "reference" not in str(engine.plan.kernels)
