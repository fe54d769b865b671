"""The ways to run a model, and the bounds within which they must agree with PyTorch."""

import pytest
import torch
from torch.utils._pytree import tree_map_only

import tensorkiln as tk
from tensorkiln import _native
from tensorkiln._options import find_cuda_libraries

assert_close = tk.testing.assert_close


class Backend(tk.testing.Backend):
    def check(self, model, make_inputs, long_sums=False, **options):
        """Compiles for one draw of the inputs, and compares on another."""
        engine = self.compile(model, make_inputs(), **options)
        self.compare(engine, model, make_inputs(), long_sums)
        return engine

    def compare(self, engine, model, inputs, long_sums=False):
        assert_close(self.run(engine, *inputs), run_pytorch(model, *inputs), self.bound(long_sums))


BACKENDS = [
    Backend("cpu", "cpu", "fp32", "cpu"),
    Backend("plan-fp32", "cuda", "fp32", "cpu"),
    Backend("plan-fp16", "cuda", "fp16", "cpu"),
    Backend("cuda-fp32", "cuda", "fp32", "cuda"),
    Backend("cuda-fp16", "cuda", "fp16", "cuda"),
]


def run_pytorch(model, *inputs):
    with torch.no_grad():
        return model(*tree_map_only(torch.Tensor, torch.clone, inputs))


def assert_kernels_compile(engine, capability):
    """Needs no GPU, and skips the test where there is no NVRTC."""
    find_cuda_libraries()
    try:
        count = _native.compile_cuda_kernels(engine._model, capability)
    except tk.DeviceError as error:
        if "was not found" not in str(error) and "without CUDA" not in str(error):
            raise
        pytest.skip(f"needs NVRTC: {error}")
    assert count >= len(set(engine._model.steps()))


def relative_error(actual, expected):
    return ((actual.double() - expected.double()).norm() / expected.double().norm()).item()


def randomized(model):
    """In eval mode, with batch norms that are far from doing nothing."""
    for layer in model.modules():
        if isinstance(layer, torch.nn.modules.batchnorm._NormBase):
            for tensor in (layer.weight, layer.running_var):
                if tensor is not None:
                    torch.nn.init.uniform_(tensor, 0.5, 2)
            for tensor in (layer.bias, layer.running_mean):
                if tensor is not None:
                    torch.nn.init.normal_(tensor)
    return model.eval()


class Net(torch.nn.Module):
    """A module from its layers and a function `body(net, *inputs)`."""

    def __init__(self, body, **layers):
        super().__init__()
        self.body = body
        for name, layer in layers.items():
            setattr(self, name, layer)
        randomized(self)

    def forward(self, *inputs):
        return self.body(self, *inputs)
