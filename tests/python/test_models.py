"""A small model of each family, with no fallback. `sweep_models.py` runs them at full size."""

import functools

import pytest
import torch
import transformer_cases
import vision_cases
from backends import assert_close
from networks import CRNN, Detector, confident, select_detections
from whole_models import Reference, VacuousError, enliven, images, seeded_reference

#: Layouts and concatenations cost these nothing, but for the change to channels last at the start.
COPY_FREE = {"alexnet", "densenet121", "mobilenet_v2", "squeezenet1_1", "vgg11_bn"}
COPY_FREE |= {"resnet18", "resnet50", "resnext50_32x4d"}


@pytest.fixture
def small():
    return True


@pytest.fixture(scope="module", params=[*vision_cases.SMALL, *transformer_cases.CASES])
def name(request):
    return request.param


@functools.lru_cache(maxsize=1)
def reference_of(name, small):
    if name in transformer_cases.CASES:
        return transformer_cases.CASES[name].reference(small)
    return vision_cases.reference(name, small)


def test_model(name, small, backend):
    reference = reference_of(name, small)
    engine = reference.compile(backend)
    reference.check(backend, engine)
    if backend.name == "cpu":
        pairs = zip(engine.plan.steps, engine.plan.kernels, strict=True)
        assert [step for step, kernel in pairs if "reference" in kernel] == []
    if name in COPY_FREE:
        assert engine.plan.activation_bytes <= 1.25 * engine.plan.peak_alive_bytes
        assert "copy" not in engine.plan.steps[1:]


def test_detector(small, backend):
    model, side = (Detector(4), 96) if small else (Detector(16), 320)
    whole = seeded_reference(model, lambda: (images(1, 3, side, side),))
    candidates, detections = whole.expected
    assert 3 < len(detections[0]) < len(confident(candidates)[0]) < len(candidates)
    candidates, detections = backend.run(whole.compile(backend), *whole.inputs)
    model.forward = model.candidates
    Reference(model, whole.examples, whole.inputs).compare(backend, candidates)
    # Rounding reorders scores that nearly tie, so NMS is judged on the engine's own candidates.
    bound = 1e-5 if backend.precision == "fp32" else 5e-3
    assert_close(detections, select_detections(candidates), bound)


def test_crnn_reads_lines_of_any_width(small, backend):
    model = enliven(CRNN(4 if small else 64), images(2, 1, 32, 100))
    examples = (images(2, 1, 32, 100),)
    shapes = {"image": (2, 1, 32, (16, 400))}
    engine = backend.compile(model, examples, shapes=shapes, fallback=False, threads=1)
    for width in (16, 57, 400):
        Reference(model, examples, (images(2, 1, 32, width),)).check(backend, engine)


def test_a_fault_in_one_layer_would_show(backend):
    """As initialised, this layer is scaled by 1e-6."""
    reference = vision_cases.reference("convnext_tiny", small=True)
    weight = reference.model.features[1][0].block[0].weight
    weight.data = weight.data.mT.contiguous()
    engine = reference.compile(backend)
    weight.data = weight.data.mT.contiguous()
    with pytest.raises(AssertionError, match="has the error"):
        reference.check(backend, engine)


def test_a_model_whose_result_vanishes_is_no_test():
    with pytest.raises(VacuousError, match="hardly depends"):
        Reference(lambda x: x * 1e-6 + 1, (torch.randn(9),), (torch.randn(9),))
