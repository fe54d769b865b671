"""The ways to run a model, and the bounds within which they must agree with PyTorch."""

import dataclasses

import pytest
import torch
from torch.utils._pytree import tree_flatten, tree_map_only

import tensorkiln as tk
from tensorkiln import _native
from tensorkiln._options import find_cuda_libraries


@dataclasses.dataclass(frozen=True)
class Backend:
    name: str
    target: str
    precision: str
    #: Where it runs. On the CPU, a CUDA plan keeps its fusion, layouts and buffers.
    device: str

    def compile(self, model, inputs, **options):
        """The model and the examples are on the CPU."""
        options = {"precision": self.precision, "check": False, **options}
        if self.target == self.device:
            return tk.compile(model, inputs, target=self.target, **options)
        options["device"] = 9999  # Absent on every machine, so that only the plan is made.
        planned = tk.compile(model, inputs, target=self.target, tune="none", **options)
        return tk.Engine(_native.run_plan_on_cpu(planned._model), planned._signature)

    def run(self, engine, *inputs):
        """Gives the engine its own copy of the inputs, and brings the results to the CPU."""
        copies = tree_map_only(torch.Tensor, lambda x: x.to(self.device, copy=True), inputs)
        return tree_map_only(torch.Tensor, torch.Tensor.cpu, engine(*copies))

    def check(self, model, make_inputs, long_sums=False, **options):
        """Compiles for one draw of the inputs, and compares on another."""
        engine = self.compile(model, make_inputs(), **options)
        self.compare(engine, model, make_inputs(), long_sums)
        return engine

    def compare(self, engine, model, inputs, long_sums=False):
        bound = 5e-3 if self.precision == "fp16" else 1e-4 if long_sums else 1e-5
        assert_close(self.run(engine, *inputs), run_pytorch(model, *inputs), bound)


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


def assert_close(actual, expected, bound=1e-5):
    """Floats within `bound` of the largest value, and all else equal: structure, NaN, integers."""
    actual_leaves, actual_tree = tree_flatten(actual)
    expected_leaves, expected_tree = tree_flatten(expected)
    assert actual_tree == expected_tree
    for index, (ours, theirs) in enumerate(zip(actual_leaves, expected_leaves, strict=True)):
        if not isinstance(theirs, torch.Tensor):
            assert ours == theirs
            continue
        inexact = theirs.is_floating_point() and theirs.numel() > 0
        largest = theirs.nan_to_num(0, 0, 0).abs().max().item() if inexact else 0
        torch.testing.assert_close(
            ours.cpu(),
            theirs.cpu(),
            rtol=0,
            atol=bound * largest,
            equal_nan=True,
            msg=lambda text, index=index: f"result {index}: {text}",
        )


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
