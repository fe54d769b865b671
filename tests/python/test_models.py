"""Whole image classifiers, with batch norms fitted so that a wrong result would show."""

import copy
import functools

import pytest
import torch
import workloads
from backends import relative_error, run_pytorch

MODELS = [
    "resnet18",
    "resnet50",
    "resnext50_32x4d",
    "vgg11_bn",
    "alexnet",
    "squeezenet1_1",
    "densenet121",
    "mobilenet_v2",
]


@functools.lru_cache(maxsize=1)
def reference(name):
    model = workloads.model(name)
    x = torch.randn(1, 3, 224, 224)
    return model, x, run_pytorch(model, x)


def pytorchs_fp16_error(name, device):
    model, x, expected = reference(name)
    half = copy.deepcopy(model).to(device, torch.float16)
    return relative_error(run_pytorch(half, x.to(device, torch.float16)).cpu(), expected)


@pytest.fixture(scope="module", params=MODELS)
def name(request):
    return request.param


def test_model(name, backend):
    model, x, expected = reference(name)
    engine = backend.compile(model, torch.randn_like(x), fallback=False)
    bound = 1e-3 if backend.precision == "fp32" else 2 * pytorchs_fp16_error(name, backend.device)
    assert relative_error(backend.run(engine, x), expected) <= bound
    assert engine.plan.activation_bytes <= 1.25 * engine.plan.peak_alive_bytes
    # Layouts and concatenations cost nothing, but for the change to channels last at the start.
    assert "copy" not in engine.plan.steps[1:]
